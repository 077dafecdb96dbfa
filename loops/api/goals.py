from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from loops.api.access import LARGEST_NUMBER, OPERATOR, Body, Items, Page, Request
from loops.api.inbox import ProposalOut
from loops.engine import proposals, pushes
from loops.errors import NotFound
from loops.goals import goal_actions
from loops.models import Goal, Iteration, Loop
from loops.reporting import search
from receipts import chain, events

router = Router(tags=["goals"])


class PushOut(Schema):
    branch: str
    commit: str


class GoalOut(Schema):
    id: str
    loop: str
    text: str
    revision: int
    state: Goal.State
    reason: str
    detail: str
    base: str | None
    commit: str | None
    report: str | None
    parent: str | None
    issue: str | None
    pull_request: str | None
    pushed: list[PushOut]
    created_at: datetime


class GoalPage(Page):
    loop: str | None = None
    state: Goal.State | None = None
    q: str = ""


class ReviseIn(Body):
    text: str


class IterationOut(Schema):
    id: str
    number: int
    step: str | None
    decision: str | None
    reason: str | None


class EventOut(Schema):
    position: int
    kind: str
    at: datetime
    data: dict[str, Any]


class EventPage(Page):
    after: int = Field(0, ge=0, le=LARGEST_NUMBER)


def present(goal: Goal) -> GoalOut:
    return GoalOut(
        id=goal.id,
        loop=goal.loop.name,
        text=goal.text,
        revision=goal.revision,
        state=Goal.State(goal.state),
        reason=goal.reason,
        detail=goal.detail,
        base=goal.base or None,
        commit=goal.artifact.commit if goal.artifact else None,
        report=(goal.artifact and goal.artifact.report_digest) or None,
        parent=goal.parent_id,
        issue=str(goal.ticket) if goal.issue else None,
        pull_request=pulls[-1].url if (pulls := list(goal.pull_requests.all())) else None,
        pushed=[PushOut(branch=push.branch, commit=push.commit) for push in pushes.latest(goal)],
        created_at=goal.created_at,
    )


def present_iteration(each: Iteration) -> IterationOut:
    return IterationOut(
        id=each.id,
        number=each.number,
        step=each.step or None,
        decision=each.decision or None,
        reason=each.reason or None,
    )


@router.get("/goals", response=Items[GoalOut])
def list_goals(request: Request, page: Query[GoalPage]) -> Any:
    """Newest first."""
    found = Goal.objects.all()
    if page.loop:
        found = found.filter(loop=Loop.named(page.loop))
    if page.state:
        found = found.filter(state=page.state)
    found = search.goals(found, page.q)
    found = goal_actions.with_text(found).select_related("loop", "artifact", "ticket").prefetch_related("pull_requests")
    return page.of(pushes.prefetch(found).order_by("-created_at"), present)


@router.get("/goals/{id}", response=GoalOut)
def get_goal(request: Request, id: str) -> GoalOut:
    """With its state, the reason for that, and its latest commit."""
    return present(goal_actions.find(id))


@router.post("/goals/{id}/revise", response=GoalOut, auth=OPERATOR)
def revise(request: Request, id: str, body: ReviseIn) -> GoalOut:
    """Replaces the goal's text. An open inbox item of the goal is withdrawn."""
    return present(goal_actions.revise(id, body.text, by=request.auth.name))


@router.post("/goals/{id}/cancel", response=GoalOut, auth=OPERATOR)
def cancel(request: Request, id: str) -> GoalOut:
    """Ends a running agent and stops the goal. Its work is kept."""
    return present(goal_actions.cancel(id, by=request.auth.name))


@router.get("/goals/{id}/receipts", response=Items[dict[str, Any]])
def list_receipts(request: Request, id: str, page: Query[Page]) -> Any:
    """Oldest first."""
    return page.of(chain.of_goal(goal_actions.find(id).id), lambda receipt: receipt.body)


@router.get("/goals/{id}/iterations", response=Items[IterationOut])
def list_iterations(request: Request, id: str, page: Query[Page]) -> Any:
    """Oldest first, with the one that is running, which has no receipt yet."""
    return page.of(goal_actions.find(id).iterations.all(), present_iteration)


@router.get("/goals/{id}/proposals", response=Items[ProposalOut])
def list_proposals(request: Request, id: str, page: Query[Page]) -> Any:
    """The helper goals that its agent asked for, and what became of each."""
    return page.of(proposals.of_goal(goal_actions.find(id)), ProposalOut.from_orm)


@router.get("/iterations/{id}/events", response=Items[EventOut])
def list_events(request: Request, id: str, page: Query[EventPage]) -> Any:
    """The transcript, in order. To follow it, pass the last `position` as `after`."""
    return page.of(events.after(_iteration(id).id, page.after), EventOut.from_orm)


@router.get("/iterations/{id}/patch")
def get_patch(request: Request, id: str) -> HttpResponse:
    """The artifact against its base, as `git apply` takes it. Empty if nothing changed."""
    artifact = _iteration(id).artifact
    if artifact is None:
        raise NotFound("This iteration has no artifact.")
    return HttpResponse(artifact.patch, content_type="text/x-diff")


@router.get("/iterations/{id}/report")
def get_report(request: Request, id: str) -> HttpResponse:
    """The bytes whose SHA-256 the receipt has."""
    artifact = _iteration(id).artifact
    if not (artifact and artifact.report_digest):
        raise NotFound("This iteration has no report.")
    return HttpResponse(artifact.report, content_type="text/markdown; charset=utf-8")


def _iteration(iteration_id: str) -> Iteration:
    iteration = Iteration.objects.filter(pk=iteration_id).first()
    if iteration is None:
        raise NotFound(f"There is no iteration {iteration_id!r}.")
    return iteration
