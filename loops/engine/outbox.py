"""What a tracker is to be told. Call these in the transaction that makes the change, with the goal locked."""

from django.db.models import F

from loops.installation.nudge import CONTROL, nudge
from loops.models import Goal, Poll, Ticket, Write
from loops.models.held import at_once

Kind, State = Write.Kind, Goal.State


def want(goal: Goal, kind: Write.Kind, subject: str = "") -> None:
    write, is_new = goal.writes.get_or_create(kind=kind, defaults={"subject": subject, "step": Write.WRITE})
    if not is_new:
        again = {"step": Write.WRITE, "due_at": at_once(), "failures": 0, "failure": ""}
        goal.writes.filter(pk=write.pk).update(subject=subject, version=F("version") + 1, **again)
    nudge("step", Write.WRITE, write.pk, queue=CONTROL)


def about_start(goal: Goal) -> None:
    if mark := goal.ticket.spec.on_start:
        want(goal, Kind.MARK, mark)


def about_move(goal: Goal, *, ends: bool, reopens: bool) -> None:
    """For a goal with a ticket."""
    if reopens:
        about_start(goal)
        # Its trigger may have been removed, and its item must be followed all the same.
        Poll.objects.filter(trigger=goal.ticket.trigger_id, step="").update(step=Poll.POLL)
    if ends:
        # Only what the item does from here on can ask for it again.
        Ticket.objects.filter(goal=goal).update(offered=None, **({} if goal.reason == "out_of_scope" else {"left": ""}))
    if ends and goal.state == State.COMPLETED and goal.published_id and goal.ticket.spec.on_publish:
        want(goal, Kind.MARK, goal.ticket.spec.on_publish)
    # A wait for approval is no news, unless the comment still says something else.
    is_outdated = goal.state == State.AWAITING_APPROVAL and goal.writes.filter(kind=Kind.COMMENT).exists()
    if ends or goal.state == State.ESCALATED or is_outdated:
        want(goal, Kind.COMMENT)
