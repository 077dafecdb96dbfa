"""Pausing one loop, and the switch that stops everything."""

from django.db import transaction

from loops.installation import audit_log
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Installation, Loop


def stopped_by() -> str:
    return Installation.objects.values_list("stopped_by", flat=True).first() or ""


def why_held(loop: Loop | None, stopper: str | None = None) -> str:
    """Why nothing may start, or "". `stopper` spares a caller who asks for many loops a query each."""
    if by := stopped_by() if stopper is None else stopper:
        return f"{by} stopped everything."
    return f"{loop.paused_by} paused this loop." if loop and loop.paused else ""


def how_to_resume(loop: Loop | None) -> str:
    return f"looptower resume {loop.name if loop and not stopped_by() else '--all'}"


@transaction.atomic
def set_paused(loop: Loop | None, paused: bool, *, by: str) -> None:
    """A paused loop lets its running iterations finish. With no loop, running agents are ended and their work kept."""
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
