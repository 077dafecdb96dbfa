"""Pausing one loop, and the switch that stops everything."""

from django.db import transaction

from loops.installation import audit_log
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Installation, Loop


def stopped_by() -> str:
    """Returns the name of whoever stopped everything, or "" if the installation is not stopped."""
    return Installation.objects.values_list("stopped_by", flat=True).first() or ""


def why_held(loop: Loop | None, everything_stopped_by: str | None = None) -> str:
    """Returns a sentence on who stopped everything or paused the loop, or "" if nobody did.

    A caller who asks about many loops passes in the result of `stopped_by()`, to save a query for each.
    """
    if everything_stopped_by is None:
        everything_stopped_by = stopped_by()
    if everything_stopped_by:
        return f"{everything_stopped_by} stopped everything."
    return f"{loop.paused_by} paused this loop." if loop and loop.paused else ""


def how_to_resume(loop: Loop | None) -> str:
    """Returns the command that ends the pause or the stop."""
    return f"looptower resume {loop.name if loop and not stopped_by() else '--all'}"


@transaction.atomic
def set_paused(loop: Loop | None, paused: bool, *, by: str) -> None:
    """Pauses or resumes one loop, or everything if `loop` is None.

    A paused loop lets its running iterations finish. When everything stops, running agents are ended and their work is
    kept.
    """
    installation = Installation.lock()
    if loop:
        loop.paused, loop.paused_by = paused, by if paused else ""
        loop.save(update_fields=["paused", "paused_by"])
        audit_log.record(by, audit_log.Area.LOOP, loop.name, "Paused it." if paused else "Resumed it.")
    else:
        installation.stopped_by = by if paused else ""
        installation.save(update_fields=["stopped_by"])
        audit_log.record(by, audit_log.Area.INSTALLATION, "", f"{'Stopped' if paused else 'Resumed'} everything.")
    nudge("claim", queue=EXECUTE)
