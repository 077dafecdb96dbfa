"""The append-only event log."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from receipts.canonical import canonical, digest, stable
from receipts.models import Event, Head

Entries = Iterable[tuple[str, datetime, dict[str, Any]]]


def append(stream: str, entries: Entries) -> None:
    """Adds (kind, time, data) entries to the stream, and folds them into its running digest."""
    append_all({stream: entries})


@transaction.atomic(savepoint=False)
def append_all(streams: Mapping[str, Entries]) -> None:
    """Appends entries to several streams. Streams that exist share the same few queries, however many there are."""
    names = {stream: f"events:{stream}" for stream in sorted(streams)}
    found = {
        head.name: head for head in Head.objects.select_for_update().filter(name__in=names.values()).order_by("pk")
    }
    heads = [found.get(name) or Head.lock(name) for name in names.values()]
    batch = []
    for stream, head in zip(names, heads, strict=True):
        for kind, at, data in streams[stream]:
            head.position += 1
            # Whole milliseconds, since `dumpdata` keeps no more when an installation moves to another database.
            at = at.replace(microsecond=at.microsecond // 1000 * 1000)
            event = Event(stream=stream, position=head.position, kind=kind, at=at, text=stable(data))
            head.digest = _fold(head.digest, event)
            batch.append(event)
    Event.objects.bulk_create(batch)
    Head.objects.bulk_create(heads, update_conflicts=True, update_fields=["position", "digest"], unique_fields=["name"])


def record(stream: str, kind: str, /, **data: Any) -> None:
    """Appends one event with the current time."""
    append(stream, [(kind, timezone.now(), data)])


def after(stream: str, position: int = 0) -> QuerySet[Event]:
    """Returns the stream's events after this position, in order."""
    return Event.objects.filter(stream=stream, position__gt=position).order_by("position")


def summary(stream: str) -> dict[str, Any]:
    """How many events the stream has, and one digest over all of them."""
    head = Head.objects.filter(name=f"events:{stream}").first() or Head()
    return {"count": head.position, "digest": head.digest or None}


def is_intact(stream: str, summary: Mapping[str, Any]) -> bool:
    """Whether the stream still starts with the events that this summary was made of."""
    count, running = 0, ""
    for event in after(stream).filter(position__lte=summary["count"]).iterator(chunk_size=500):
        count, running = count + 1, _fold(running, event)
    return (count, running or None) == (summary["count"], summary["digest"])


def _fold(running: str, event: Event) -> str:
    """Returns the stream's running digest after this event, given the digest before it."""
    at = event.at.astimezone(UTC).isoformat(timespec="microseconds")
    return digest(canonical([running, event.position, event.kind, at, event.text]))
