"""Sends what is due through Apprise: one message for each receiver, however many notices have gathered."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from loops import secrets
from loops.errors import Problem, Refused
from loops.models import Installation, Notice
from loops.text import plural

MOST_LISTED = 10
MOST_ATTEMPTS = 80
LONGEST_WAIT = 3600
# If the sender dies, its notices are due again after this long. Better twice than never.
TIME_TO_SEND = timedelta(minutes=2)


def due() -> QuerySet[Notice]:
    return Notice.objects.filter(due_at__lte=timezone.now())


def send_due() -> None:
    due().filter(item__closed_at__isnull=False).update(due_at=None)
    for receiver in set(due().values_list("receiver", flat=True)):
        if batch := _take(receiver):
            taken = Notice.objects.filter(pk__in=[notice.pk for notice in batch])
            try:
                _deliver(receiver, *_message(batch))
            except Problem as problem:
                wait = min(settings.RETRY_WAIT * 2 ** min(notice.attempts for notice in batch), LONGEST_WAIT)
                taken.update(failure=str(problem), due_at=timezone.now() + timedelta(seconds=wait))
                taken.filter(attempts__gte=MOST_ATTEMPTS).update(due_at=None)
            else:
                taken.update(failure="", due_at=None, sent_at=timezone.now())


@transaction.atomic
def _take(receiver: str) -> list[Notice]:
    """Nothing while the receiver has just been told something, so that a burst gathers."""
    Installation.lock()
    now = timezone.now()
    just_now = now - timedelta(seconds=min(settings.RETRY_WAIT, 60))
    if Notice.objects.filter(receiver=receiver, sent_at__range=(just_now, now)).exists():
        return []
    batch = list(due().filter(receiver=receiver).order_by("id")[:500])
    # A report that would only be counted waits for the next message.
    batch[MOST_LISTED:] = [notice for notice in batch[MOST_LISTED:] if not notice.subject.startswith("report ")]
    Notice.objects.filter(pk__in=[notice.pk for notice in batch]).update(
        due_at=now + TIME_TO_SEND, attempts=F("attempts") + 1
    )
    return batch


def _message(batch: list[Notice]) -> tuple[str, str]:
    address = Installation.site()
    # A zero-width space keeps a goal's title from mentioning anyone in a chat.
    texts = [notice.text.replace("@", "@\u200b").replace("<", "<\u200b") for notice in batch[:MOST_LISTED]]
    lines = [f"{text}\n{address}{notice.path}" for text, notice in zip(texts, batch, strict=False)]
    if len(batch) > MOST_LISTED:
        lines.append(f"And {len(batch) - MOST_LISTED} more.\n{address}/")
    return f"Looptower: {plural(len(batch), 'notice')}" if len(batch) > 1 else "Looptower", "\n\n".join(lines)


def _deliver(receiver: str, title: str, body: str) -> None:
    import apprise  # It loads a hundred plugins, which most processes never need.

    targets = apprise.Apprise()
    if not targets.add(secrets.value(receiver).strip()):
        raise Refused(f"The secret {receiver!r} does not hold an Apprise URL.")
    if not targets.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
        raise Refused(f"The receiver in the secret {receiver!r} could not be reached, or did not take the message.")
