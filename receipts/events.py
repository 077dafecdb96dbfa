"""The append-only event log."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from receipts.canonical import canonical, digest
from receipts.models import Event, Head


@transaction.atomic
def append(stream: str, entries: Iterable[tuple[str, datetime, dict[str, Any]]]) -> None:
    """Adds (kind, time, data) entries to the stream, and folds them into its running digest."""
    head = Head.lock(f"events:{stream}")
    batch = []
    for kind, at, data in entries:
        head.position += 1
        head.digest = digest(canonical([head.digest, head.position, kind, data]))
        batch.append(Event(stream=stream, position=head.position, kind=kind, at=at, data=data))
    Event.objects.bulk_create(batch)
    head.save()


def record(stream: str, kind: str, /, **data: Any) -> None:
    append(stream, [(kind, timezone.now(), data)])


def after(stream: str, position: int = 0) -> QuerySet[Event]:
    return Event.objects.filter(stream=stream, position__gt=position).order_by("position")


def summary(stream: str) -> dict[str, Any]:
    """How many events the stream has, and one digest over all of them."""
    head = Head.objects.filter(name=f"events:{stream}").first() or Head()
    return {"count": head.position, "digest": head.digest or None}
