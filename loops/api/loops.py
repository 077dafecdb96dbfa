from datetime import datetime
from typing import Any

from ninja import Field, Header, Query, Router, Schema, Status

from loops import goals, memory, revisions
from loops.api.access import ADMIN, LARGEST_NUMBER, OPERATOR, Body, Items, Page, Request
from loops.definitions.parser import parse
from loops.models import Loop, Memory
from loops.triggers import taking

router = Router(tags=["loops"])


class LoopIn(Body):
    source: str


class LoopOut(Schema):
    name: str
    revision: int
    autonomy: str
    paused: bool
    source: str
    warnings: list[str] = []


class RevisionOut(Schema):
    number: int
    source: str
    author: str
    created_at: datetime


class MemoryIn(Body):
    text: str
    version: int | None = Field(None, ge=0, le=LARGEST_NUMBER)


class MemoryOut(Schema):
    version: int = 0
    text: str = ""
    # One of the two wrote it.
    iteration: str | None = None
    author: str | None = None


class DispatchIn(Body):
    goal: str | None = None
    base: str | None = None
    issue: str | int | None = None


STANDING_GOAL = DispatchIn()


class DispatchOut(Schema):
    goal_id: str
    warnings: list[str]


def present(loop: Loop) -> LoopOut:
    latest = loop.revision
    return LoopOut(
        name=loop.name, revision=latest.number, autonomy=loop.autonomy, paused=loop.paused, source=latest.source
    )


def present_memory(found: Memory | None) -> MemoryOut:
    if found is None:
        return MemoryOut()
    return MemoryOut(version=found.number, text=found.text, iteration=found.iteration_id, author=found.author or None)


@router.get("/loops", response=Items[LoopOut])
def list_loops(request: Request, page: Query[Page]) -> Any:
    """Each at its latest revision."""
    return page.of(Loop.objects.select_related("latest"), present)


@router.post("/loops", response=LoopOut, auth=ADMIN)
def apply_loop(request: Request, body: LoopIn) -> LoopOut:
    """Creates or revises a loop from the text of a LOOP.md. Unchanged text makes no revision."""
    draft = revisions.review(parse(body.source))
    loop, _ = revisions.apply(draft, by=request.auth.name)
    return present(loop).model_copy(update={"warnings": [warning.message for warning in draft.warnings]})


@router.get("/loops/{name}", response=LoopOut)
def get_loop(request: Request, name: str) -> LoopOut:
    """At its latest revision, with the text of its `LOOP.md`."""
    return present(revisions.find(name))


@router.get("/loops/{name}/revisions", response=Items[RevisionOut])
def list_revisions(request: Request, name: str, page: Query[Page]) -> Any:
    """Oldest first. To roll back, send an earlier `source` to `POST /loops`."""
    return page.of(revisions.find(name).revisions.order_by("number"), RevisionOut.from_orm)


@router.get("/loops/{name}/memory", response=MemoryOut)
def get_memory(request: Request, name: str) -> MemoryOut:
    """The notes that pass from goal to goal."""
    return present_memory(memory.current(revisions.find(name)))


@router.put("/loops/{name}/memory", response=MemoryOut, auth=ADMIN)
def put_memory(request: Request, name: str, body: MemoryIn) -> MemoryOut:
    """With the `version` that you read, what was written since is kept. Without it, the text replaces all."""
    return present_memory(memory.edit(revisions.find(name), body.text, by=request.auth.name, seen_version=body.version))


@router.post("/loops/{name}/dispatch", response={202: DispatchOut}, auth=OPERATOR)
def dispatch(
    request: Request,
    name: str,
    body: DispatchIn = STANDING_GOAL,
    key: str = Header("", alias="Idempotency-Key"),  # type: ignore[type-arg]
) -> Any:
    """Starts one goal: on a queue loop with no `goal`, for that `issue` or else the next item.

    Repeating an `Idempotency-Key` returns the goal that it started.
    """
    loop, issue = revisions.find(name), None if body.issue is None else str(body.issue)
    goal = taking.dispatch(loop, by=request.auth.name, text=body.goal, base=body.base, issue=issue, key=key)
    return Status(202, DispatchOut(goal_id=goal.id, warnings=goals.warnings(loop)))
