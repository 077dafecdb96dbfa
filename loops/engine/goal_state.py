"""The only writer of a goal's state, and of the inbox items that go with it.

Call these inside a transaction, on a goal that came from `lock`.
"""

from datetime import datetime

from django.db.models import Max, QuerySet
from django.utils import timezone

from harnesses.models import Harness
from loops.engine import destinations, outbox
from loops.errors import NotFound, Refused
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Escalation, Goal, Teardown
from loops.models.held import at_once
from loops.notices.outgoing import about_item
from loops.reasons import Reason

State = Goal.State

# At any time, an open goal can be revised, escalated for an outsider's edit, completed by a merge, or stopped.
_FROM_ANY_OPEN = frozenset({State.QUEUED, State.ESCALATED, State.COMPLETED, State.STOPPED})
# The states that a goal can move to, by the state that it is in. A goal with an unsettled iteration or an unfinished
# publication is always running, so settling and publishing move only running goals.
TRANSITIONS: dict[str, frozenset[Goal.State]] = {
    # The claim starts an iteration, or makes the goal wait.
    State.QUEUED: _FROM_ANY_OPEN | {State.RUNNING, State.WAITING},
    State.WAITING: _FROM_ANY_OPEN | {State.RUNNING, State.WAITING},
    State.RUNNING: _FROM_ANY_OPEN | {State.RUNNING, State.WAITING, State.AWAITING_APPROVAL},
    # An answer can start a publication.
    State.AWAITING_APPROVAL: _FROM_ANY_OPEN | {State.RUNNING},
    State.ESCALATED: _FROM_ANY_OPEN | {State.RUNNING},
    # An ended goal is reopened only by queueing it. A stopped goal's pull request can still be merged.
    State.COMPLETED: frozenset({State.QUEUED}),
    State.STOPPED: frozenset({State.QUEUED, State.COMPLETED}),
}


def lock(goal_id: str) -> Goal:
    """Loads the goal and locks its row until the transaction ends."""
    goal = Goal.objects.select_for_update(no_key=True).filter(pk=goal_id).first()
    if goal is None:
        raise NotFound(f"There is no goal {goal_id!r}.")
    return goal


def move(goal: Goal, state: Goal.State, reason: Reason, detail: str, *, due_at: datetime | None = None) -> None:
    """Moves the goal to a state, and saves it with whatever else the caller changed on it.

    It also queues what the move calls for: teardown rails, writes to the tracker and a claim.
    Raises Refused if TRANSITIONS does not allow the move.
    """
    if state not in TRANSITIONS[goal.state]:
        raise Refused(f"The goal {goal.id} cannot go from the state {goal.state} to {state}.")
    ends = state in Goal.ENDED and goal.state not in Goal.ENDED
    if ends and goal.base and goal.loop.revision.definition.rails_at("teardown"):
        Teardown.objects.create(goal=goal, state=state, reason=reason, step=Teardown.TEARDOWN)
    reopens = goal.state in Goal.ENDED and state not in Goal.ENDED
    if reopens:
        goal.loop.require_live()
    if reopens and goal.issue and (other := working_on(goal.issue)):
        raise Refused(f"The goal {other.id} is working on {goal.ticket} now. Revise that one, or cancel it first.")
    goal.state, goal.reason, goal.detail = state, reason, detail
    goal.awaited_harness = ""
    goal.changed_at = timezone.now()
    goal.due_at = due_at or at_once()
    goal.save()
    if goal.issue:
        outbox.about_move(goal, ends=ends, reopens=reopens)
    if state != State.RUNNING:
        # Either this goal can be claimed, or it has made room for another.
        nudge("claim", queue=EXECUTE)


def working_on(issue: str) -> Goal | None:
    """Returns the open goal that works on this queue item, if there is one."""
    return Goal.objects.filter(issue=issue).exclude(state__in=Goal.ENDED).first()


def keep_waiting(goals: QuerySet[Goal], reason: Reason, detail: str, *, harness: str = "") -> None:
    """Marks these claimable goals as waiting, with the reason. Goals that already say so are not written.

    `harness` is the name of the harness that they wait for, if they wait for one.
    """
    waiting = {"state": State.WAITING, "reason": reason, "detail": detail, "awaited_harness": harness}
    goals.filter(state__in=Goal.CLAIMABLE).exclude(**waiting).update(**waiting, changed_at=timezone.now())


def set_wait_reason(goal_id: str, reason: Reason, detail: str, *, harness: str = "") -> None:
    """Records what a running goal's step waits for. `Reason.NONE` clears that. It needs no lock.

    A goal that is stopping is left alone, and a goal that is publishing keeps its reason and gets only the detail.
    """
    running = Goal.objects.filter(pk=goal_id, state=State.RUNNING).exclude(reason=Reason.STOPPING)
    if reason:
        running.filter(reason=Reason.PUBLISHING).exclude(detail=detail).update(detail=detail)
    why = {"reason": reason, "detail": detail, "awaited_harness": harness}
    running.exclude(reason=Reason.PUBLISHING).exclude(**why).update(**why)


def escalate(goal: Goal, kind: Escalation.Kind, reason: Reason, detail: str, *, holds: Harness | None = None) -> None:
    """Takes the goal out of the cycle and opens an inbox item for it.

    `holds` is a harness that takes no run while the item is open.
    """
    states = {Escalation.Kind.APPROVAL: State.AWAITING_APPROVAL, Escalation.Kind.STOP: State.STOPPED}
    move(goal, states.get(kind, State.ESCALATED), reason, detail)
    item = Escalation(
        goal=goal,
        kind=kind,
        reason=reason,
        detail=detail,
        version=goal.escalations.aggregate(last=Max("version", default=0))["last"] + 1,
        iteration=goal.iterations.last(),
        artifact=goal.artifact,
        holds=holds,
    )
    destinations.bind_new(item)
    item.save()
    about_item(item)


def ask_about_edit(goal: Goal) -> None:
    """Opens an inbox item that asks whether to take an outsider's edit of the goal's queue item."""
    detail = (
        f"{goal.ticket} was edited, and its author is not an owner, member or collaborator. "
        "The agent sees the new text only if you take it."
    )
    escalate(goal, Escalation.Kind.BLOCKED, Reason.OUTSIDE_EDIT, detail)


def close_item(goal: Goal, *, by: str, action: str = "", note: str = "") -> None:
    """Closes the goal's open item, if it has one. With no action, it is withdrawn."""
    goal.escalations.filter(closed_at=None).update(closed_at=timezone.now(), closed_by=by, action=action, note=note)
