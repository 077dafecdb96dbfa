"""Sends a notice again when an admin asks for it."""

from django.db import transaction
from django.db.models import QuerySet

from loops.errors import NotFound, Refused
from loops.installation import audit_log
from loops.models import Installation, Notice
from loops.models.held import at_once
from loops.text import plural

Status = Notice.Status


def why_not_again(notice: Notice) -> str:
    """Why the notice cannot be sent again. Empty if it can."""
    if notice.item and notice.item.closed_at:
        return "The inbox item of that notice is closed, so there is nothing left to tell."
    if notice.step and not notice.failure:
        return "That notice is already waiting to be sent."
    return ""


@transaction.atomic
def send_again(notice_id: int, *, by: str) -> Notice:
    """Makes a notice due now. One that was sent goes out whole, and one that failed goes on where it stopped."""
    Installation.lock()
    notice = Notice.objects.filter(pk=notice_id).first()
    if notice is None:
        raise NotFound(f"There is no notice {notice_id}.")
    if reason := why_not_again(notice):
        raise Refused(reason)
    row = Notice.objects.filter(pk=notice.pk)
    if notice.sent_at:
        row.update(delivered={}, was_only_counted=False)
    _make_due(row)
    audit_log.record(by, audit_log.Area.INSTALLATION, "notices", f"Sent notice {notice.pk} to {notice.receiver} again.")
    return notice


def failed() -> QuerySet[Notice]:
    """The notices that did not arrive and are still worth sending."""
    return Notice.with_status().filter(status__in=[Status.FAILING, Status.GIVEN_UP])


@transaction.atomic
def send_failed_again(*, by: str) -> int:
    """Makes every failed notice due now, as after a receiver was mended. Returns their number."""
    Installation.lock()
    count = _make_due(Notice.objects.filter(pk__in=failed().values("pk")))
    if count:
        audit_log.record(by, audit_log.Area.INSTALLATION, "notices", f"Sent {plural(count, 'failed notice')} again.")
    return count


def _make_due(notices: QuerySet[Notice]) -> int:
    return notices.update(step=Notice.SEND, due_at=at_once(), sent_at=None, attempts=0, failure="")
