"""An iteration's events, a bounded part at a time from a cursor."""

from dataclasses import dataclass
from typing import Literal

from django.http import HttpResponse
from django.shortcuts import render

from loops.goals import goal_actions
from loops.models import Goal, Iteration
from loops.views.access import Request, number, page
from receipts import events
from receipts.models import Event

MAX_EVENTS = 200


@dataclass(frozen=True)
class Part:
    """A stretch of one iteration's events, and where the transcript goes on."""

    goal: Goal
    iteration: Iteration | None
    after: int
    events: list[Event]
    # Whether the transcript goes on into later iterations.
    follow: bool
    # When the page fetches the next part. It is empty if no more can come.
    then: Literal["now", "on_request", "when_written", ""]
    # The iteration's sequence number and the event position after which the next part starts.
    cursor: tuple[int, int]


def first_part(request: Request, goal: Goal) -> Part:
    """The iteration in the address from its start, or else the end of the latest one and all that follows."""
    if "iteration" in request.GET:
        return _read(goal, number(request.GET, "iteration"), number(request.GET, "after", 0), follow=False)
    latest = goal.iterations.last()
    if latest is None:
        return _read(goal, 1, 0, follow=True)
    return _read(goal, latest.sequence, max(0, events.summary(latest.id)["count"] - MAX_EVENTS), follow=True)


@page
def more(request: Request, id: str) -> HttpResponse:
    cursor = number(request.GET, "iteration"), number(request.GET, "after", 0)
    part = _read(goal_actions.find(id), *cursor, follow="follow" in request.GET)
    if part.cursor == cursor and part.then == "when_written" and "waiting" in request.GET:
        return HttpResponse(status=204)
    return render(request, "goals/transcript.html", {"part": part})


def _read(goal: Goal, sequence: int, after: int, *, follow: bool) -> Part:
    # The iteration is read before its events. If it was already settled then, no event can be missed.
    iteration = goal.iterations.filter(sequence=sequence).first()
    if iteration is None:
        may_come = follow and _may_go_on(goal)
        return Part(goal, None, after, [], follow, "when_written" if may_come else "", (sequence, 0))
    found = list(events.after(iteration.id, after)[: MAX_EVENTS + 1])
    shown = found[:MAX_EVENTS]
    cursor = (sequence, shown[-1].position if shown else after)
    if len(found) > MAX_EVENTS:
        return Part(goal, iteration, after, shown, follow, "now" if follow else "on_request", cursor)
    if iteration.settled_at is None:
        # The heading comes with the first event, so that it is sent once.
        return Part(goal, iteration if shown else None, after, shown, follow, "when_written", cursor)
    goes_on = follow and (_may_go_on(goal) or goal.iterations.filter(sequence__gt=sequence).exists())
    return Part(goal, iteration, after, shown, follow, "now" if goes_on else "", (sequence + 1, 0))


def _may_go_on(goal: Goal) -> bool:
    """Whether the goal may get more iterations. A stop decision can still be overruled from the inbox."""
    return goal.state not in Goal.ENDED or goal.escalations.filter(closed_at=None).exists()
