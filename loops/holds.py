"""Ends the hold that a rate limit put on a harness: when a person asks, or when it gets another key or command."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from harnesses.models import Harness
from loops import changes, secrets
from loops.claim.admission import has_refused_credentials
from loops.errors import Refused
from loops.models import Change, Goal, Installation, Secret
from loops.models.held import at_once
from loops.nudge import EXECUTE, nudge
from loops.text import listed

# A change to one of these may lead to another account, or to a model with a limit of its own.
ACCESS_FIELDS = ("kind", "command", "model", "env", "secrets", "url", "secret", "harness_id")


@transaction.atomic
def release(harness: Harness, *, by: str) -> bool:
    """Ends the hold for a person, and returns whether there was one."""
    if _end_hold(harness, by, "Ended its hold."):
        return True
    if has_refused_credentials(harness):
        raise Refused(f"The credentials of {harness.name} were refused. Mend them, then answer its inbox item.")
    return False


def has_changed_since(harness: Harness, when: datetime) -> bool:
    """Whether the harness or one of its secrets was saved since then, so that an older run says nothing about it."""
    edits = Change.objects.filter(area=Change.Area.HARNESS, subject=harness.name, at__gt=when)
    return edits.exists() or Secret.objects.filter(name__in=harness.secret_names, changed_at__gt=when).exists()


def before_saving_harness(instance: Harness, **_: object) -> None:
    stored = Harness.objects.filter(pk=instance.pk, held_until__isnull=False).first()
    changed = [name for name in ACCESS_FIELDS if stored and getattr(stored, name) != getattr(instance, name)]
    if changed:
        _end_hold(instance, changes.LOOPTOWER, f"Ended its hold, because its {listed(changed, 12)} changed.")


def before_saving_secret(instance: Secret, **_: object) -> None:
    name, old_value = instance.name, _value_of(instance.name)

    def end_holds() -> None:
        if _value_of(name) == old_value:
            return
        for harness in Harness.objects.filter(held_until__gt=timezone.now()):
            if name in harness.secret_names:
                _end_hold(harness, changes.LOOPTOWER, f"Ended its hold, because the secret {name} has a new value.")

    transaction.on_commit(end_holds)


@transaction.atomic
def _end_hold(harness: Harness, by: str, text: str) -> bool:
    Installation.lock()
    harness.held_until, now = None, timezone.now()
    if not Harness.objects.filter(pk=harness.pk, held_until__gt=now).update(held_until=None):
        return False
    # A goal that the harness turned away sleeps until the hold's end. The next claim says if it must still wait.
    sleeping = Goal.objects.filter(state=Goal.State.WAITING, due_at__gt=now, iterations__executions__harness=harness)
    sleeping.update(due_at=at_once())
    changes.record(by, changes.Area.HARNESS, harness.name, text)
    nudge("claim", queue=EXECUTE)
    return True


def _value_of(name: str) -> str | None:
    try:
        return secrets.value(name)
    except Refused:
        return None
