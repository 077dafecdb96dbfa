"""Ends the hold that a rate limit put on a harness: when a person asks, or when it gets another key or command."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from harnesses.models import Harness
from loops.errors import Refused
from loops.installation import audit_log
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Change, Goal, Installation, Secret
from loops.models.held import at_once
from loops.text import listed

# A change to one of these may lead to another account, or to a model with a limit of its own.
ACCESS_FIELDS = ("kind", "command", "model", "env", "secrets", "hosts", "url", "secret", "harness_id")


def has_changed_since(harness: Harness, when: datetime) -> bool:
    """Whether the harness or one of its secrets was saved since then, so that an older run says nothing about it."""
    edits = Change.objects.filter(area=Change.Area.HARNESS, subject=harness.name, at__gt=when)
    return edits.exists() or Secret.objects.filter(name__in=harness.secret_names, changed_at__gt=when).exists()


def has_refused_credentials(harness: Harness) -> bool:
    return harness.escalations.filter(closed_at=None).exists()


def release(harness: Harness, *, by: str) -> bool:
    """Ends the harness's hold at a person's request, and returns whether there was one."""
    if end(harness, by, "Ended its hold."):
        return True
    if has_refused_credentials(harness):
        raise Refused(
            f"The credentials of {harness.name} were refused. Fix them, then answer the harness's inbox item."
        )
    return False


def end_for_change(harness: Harness, changed_fields: list[str]) -> None:
    """Ends the harness's hold if one of the changed fields is in ACCESS_FIELDS."""
    if reasons := [name for name in ACCESS_FIELDS if name in changed_fields]:
        end(harness, audit_log.LOOPTOWER, f"Ended its hold, because its {listed(reasons, 12)} changed.")


def end_for_secret(name: str) -> None:
    """Ends the hold on each harness that uses this secret."""
    for harness in Harness.objects.filter(held_until__gt=timezone.now()):
        if name in harness.secret_names:
            end(harness, audit_log.LOOPTOWER, f"Ended its hold, because the secret {name} has a new value.")


@transaction.atomic
def end(harness: Harness, by: str, text: str) -> bool:
    """Ends the hold, records `text` as the change, and returns whether there was a hold."""
    Installation.lock()
    harness.held_until = None
    now = timezone.now()
    if not Harness.objects.filter(pk=harness.pk, held_until__gt=now).update(held_until=None):
        return False
    # Wake the goals that sleep until the hold's end. The next claim decides whether each must still wait.
    sleeping = Goal.objects.filter(state=Goal.State.WAITING, due_at__gt=now, iterations__executions__harness=harness)
    sleeping.update(due_at=at_once())
    audit_log.record(by, audit_log.Area.HARNESS, harness.name, text)
    nudge("claim", queue=EXECUTE)
    return True
