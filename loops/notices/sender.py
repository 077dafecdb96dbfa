"""Takes the notices that are due, has them delivered, and sets the next attempt for those that failed."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from loops.errors import UserError
from loops.models import Installation, Notice
from loops.notices.delivery import Delivery
from loops.notices.services import load_services

# How many short notices and how many reports one attempt takes for a receiver. The rest stay due.
MAX_NOTICES, MAX_REPORTS = 500, 10
MAX_ATTEMPTS = 80
LONGEST_WAIT_SECONDS = 3600
# If the sender dies, its notices are due again this long after its last message. Better twice than never.
TIME_TO_SEND = timedelta(minutes=2)


def due() -> QuerySet[Notice]:
    return Notice.objects.filter(due_at__lte=timezone.now())


def send_due() -> None:
    """Sends the notices that are due. Those whose inbox item has been closed are dropped."""
    due().filter(item__closed_at__isnull=False).update(due_at=None)
    for receiver in set(due().values_list("receiver", flat=True)):
        if batch := _take(receiver):
            _settle(batch, _deliver(receiver, batch))


@transaction.atomic
def _take(receiver: str) -> list[Notice]:
    """Reserves the receiver's due notices. It takes none just after a message, so that a burst gathers."""
    Installation.lock()
    now = timezone.now()
    just_now = now - timedelta(seconds=min(settings.RETRY_WAIT, 60))
    if Notice.objects.filter(receiver=receiver, sent_at__range=(just_now, now)).exists():
        return []
    # Those that keep failing come last, so that they never take the place of a new one.
    waiting = due().filter(receiver=receiver).order_by("attempts", "id")
    batch = [*waiting.filter(is_report=False)[:MAX_NOTICES], *waiting.filter(is_report=True)[:MAX_REPORTS]]
    _rows(batch).update(due_at=now + TIME_TO_SEND, attempts=F("attempts") + 1)
    return batch


def _deliver(receiver: str, batch: list[Notice]) -> dict[int, str]:
    """Returns why each notice that failed did so, by its id."""
    try:
        services = load_services(receiver)
    except UserError as problem:
        return {notice.pk: str(problem) for notice in batch}
    failures: dict[int, str] = {}
    for position, service in enumerate(services):
        delivery = Delivery(service, position, lambda: _rows(batch).update(due_at=timezone.now() + TIME_TO_SEND))
        delivery.run(batch)
        failures |= delivery.failures
    return failures


@transaction.atomic
def _settle(batch: list[Notice], failures: dict[int, str]) -> None:
    now = timezone.now()
    _rows([notice for notice in batch if notice.pk not in failures]).update(failure="", due_at=None, sent_at=now)
    for notice in batch:
        if notice.pk not in failures:
            continue
        # `notice.attempts` does not include this attempt, since the row was read before it was counted.
        wait = timedelta(seconds=min(settings.RETRY_WAIT * 2**notice.attempts, LONGEST_WAIT_SECONDS))
        is_last_attempt = notice.attempts + 1 >= MAX_ATTEMPTS
        _rows([notice]).update(failure=failures[notice.pk], due_at=None if is_last_attempt else now + wait)


def _rows(notices: list[Notice]) -> QuerySet[Notice]:
    return Notice.objects.filter(pk__in=[notice.pk for notice in notices])
