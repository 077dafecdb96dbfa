"""Queues writes to a tracker. Call these in the transaction that makes the change, with the goal locked."""

from django.db.models import F

from loops.installation.nudge import CONTROL, nudge
from loops.models import Goal, Poll, Ticket, Write
from loops.models.held import at_once
from loops.reasons import Reason

Kind, State = Write.Kind, Goal.State


def enqueue(goal: Goal, kind: Write.Kind, subject: str = "") -> None:
    """Queues a write of this kind for the goal. It replaces an earlier one of the same kind."""
    write, is_new = goal.writes.get_or_create(kind=kind, defaults={"subject": subject, "step": Write.WRITE})
    if not is_new:
        again = {"step": Write.WRITE, "due_at": at_once(), "attempts": 0, "failure": ""}
        goal.writes.filter(pk=write.pk).update(subject=subject, version=F("version") + 1, **again)
    nudge("step", Write.WRITE, write.pk, queue=CONTROL)


def about_start(goal: Goal) -> None:
    """Queues the state or label that the trigger's `on_start` gives the goal's queue item, if it names one."""
    if mark := goal.ticket.spec.on_start:
        enqueue(goal, Kind.MARK, mark)


def about_move(goal: Goal, *, ends: bool, reopens: bool) -> None:
    """Queues the writes that follow a change of the goal's state. The goal must have a ticket."""
    if reopens:
        about_start(goal)
        # The goal's trigger may have been removed, but its queue item must still be polled.
        Poll.objects.filter(trigger=goal.ticket.trigger_id, step="").update(step=Poll.POLL)
    if ends:
        # `Ticket.left` says that the item has left the loop's scope, which lets the loop take it again if it returns.
        # It is cleared, so that only a change after the goal's end counts, unless leaving is what ended the goal.
        cleared = {} if goal.reason == Reason.OUT_OF_SCOPE else {"left": ""}
        Ticket.objects.filter(goal=goal).update(offered=None, **cleared)
    if ends and goal.state == State.COMPLETED and goal.published_id and goal.ticket.spec.on_publish:
        enqueue(goal, Kind.MARK, goal.ticket.spec.on_publish)
    # A wait for approval gets no comment of its own, but an earlier comment must be brought up to date.
    is_outdated = goal.state == State.AWAITING_APPROVAL and goal.writes.filter(kind=Kind.COMMENT).exists()
    if ends or goal.state == State.ESCALATED or is_outdated:
        enqueue(goal, Kind.COMMENT)
