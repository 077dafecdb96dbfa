"""Preflight, firings, schedules and autonomy."""

from datetime import datetime
from itertools import islice
from typing import Any

from django.utils import timezone
from ninja import Query, Router, Schema
from pydantic import ConfigDict, Field, ValidationError

from loops.administration import revisions
from loops.api.access import ADMIN, OPERATOR, Body, Items, Page, Request
from loops.api.loops import LoopOut, present
from loops.definitions.schedules import Schedule, read_time
from loops.definitions.schema import explain
from loops.definitions.triggers import Trigger
from loops.engine import autonomy, queue_eligibility
from loops.errors import Invalid
from loops.installation import pauses
from loops.models import Firing, Loop
from loops.preflight.service import preflight
from loops.reporting import readiness
from receipts.models import Receipt

router = Router(tags=["triggers and autonomy"])


class GateOut(Schema):
    name: str
    status: str
    detail: str


class ReportOut(Schema):
    ready: bool
    headline: str
    gates: list[GateOut]


class FiringOut(Schema):
    trigger: str
    key: str
    outcome: Firing.Outcome
    code: str
    reason: str
    goal_id: str | None
    count: int
    created_at: datetime


class FiringPage(Page):
    trigger: str | None = None


class QueueItemOut(Schema):
    trigger: str
    identifier: str
    title: str
    url: str
    code: str
    reason: str
    goal_id: str | None


class PreviewIn(Body):
    """The other fields are a trigger's: `cron`, `every` or `at`, `timezone`, `repeated_hour` and `skipped_hour`."""

    model_config = ConfigDict(extra="allow")

    after: str | None = None
    count: int = Field(5, ge=1, le=1000)


class PreviewOut(Schema):
    times: list[str]
    words: str
    warning: str


class AutonomyIn(Body):
    level: Loop.Autonomy
    reason: str | None = None


class SwitchOut(Schema):
    paused: bool
    by: str


def present_firing(firing: Firing) -> dict[str, Any]:
    return {name: getattr(firing, name) for name in FiringOut.model_fields} | {"trigger": firing.trigger.name}


@router.post("/loops/{name}/preflight", response=ReportOut, auth=OPERATOR)
def run_preflight(request: Request, name: str) -> Any:
    """Starts no agent. A gate's status is `passed`, `warning` or `failed`. `headline` says what can start."""
    loop = revisions.find(name)
    report = preflight(loop)
    return {"ready": report.ready, "headline": readiness.headline(loop, report), "gates": report.gates}


@router.get("/loops/{name}/firings", response=Items[FiringOut])
def list_firings(request: Request, name: str, page: Query[FiringPage]) -> Any:
    """Oldest first. One that still waits for a worker is not listed yet."""
    firings = Firing.objects.filter(trigger__loop=revisions.find(name)).exclude(outcome=Firing.Outcome.PENDING)
    firings = firings.filter(trigger__name=page.trigger) if page.trigger else firings
    return page.of(firings.select_related("trigger").defer("payload_text").order_by("id"), present_firing)


@router.get("/loops/{name}/queue", response=Items[QueueItemOut])
def list_queue(request: Request, name: str, page: Query[Page]) -> Any:
    """The items of the last poll in the order in which they would be taken, each with why it is or is not `ready`."""
    loop = revisions.find(name)
    rows = [
        vars(each.item) | vars(each) | {"trigger": spec.name}
        for spec in loop.revision.definition.queues
        for each in queue_eligibility.stored(loop.triggers.get(name=spec.name), spec)
    ]
    return {"items": rows[page.offset : page.offset + page.limit]}


@router.post("/schedules/preview", response=PreviewOut)
def preview(request: Request, body: PreviewIn) -> PreviewOut:
    """The next times after `after`, which is now by default. An interval counts from there."""
    # A whole trigger may be sent. Its other keys have no say in its times.
    others = Trigger.model_fields.keys() - Schedule.model_fields.keys()
    fields = {key: value for key, value in (body.model_extra or {}).items() if value is not None and key not in others}
    try:
        schedule = Schedule.model_validate(fields)
        after = read_time(body.after) if body.after else timezone.now().replace(microsecond=0)
    except ValidationError as error:
        raise Invalid("\n".join(message for _, message in explain(error, within=("triggers",)))) from None
    except ValueError as error:
        raise Invalid(f"after: {error}") from None
    if sum(map(bool, (schedule.cron, schedule.every, schedule.at))) != 1:
        raise Invalid("Give exactly one of cron, every and at.")
    if after.tzinfo is None:
        raise Invalid("after: needs an offset such as +01:00 or Z")
    times = [time.astimezone(schedule.zone).isoformat() for time in islice(schedule.times_after(after), body.count)]
    return PreviewOut(times=times, words=schedule.in_words(), warning=schedule.clock_change(after))


@router.get("/loops/{name}/autonomy", response=dict[str, Any])
def get_autonomy(request: Request, name: str) -> dict[str, Any]:
    """The level, the record, and for each level whether the record supports it."""
    loop = revisions.find(name)
    record = autonomy.record_of(loop)
    supports = {level: not record.lacks(level) for level in Loop.Autonomy.values}
    return {"level": loop.autonomy, "record": vars(record), "supports": supports}


@router.post("/loops/{name}/autonomy", response=LoopOut, auth=ADMIN)
def set_autonomy(request: Request, name: str, body: AutonomyIn) -> LoopOut:
    """A promotion that the record does not support needs a `reason`."""
    loop = revisions.find(name)
    autonomy.change(loop, body.level, by=request.auth.name, reason=body.reason or "")
    return present(loop)


@router.get("/loops/{name}/receipts", response=Items[dict[str, Any]])
def list_loop_receipts(request: Request, name: str, page: Query[Page]) -> Any:
    """Oldest first, with those for changes of autonomy, which belong to no goal."""
    return page.of(
        Receipt.objects.filter(chain=revisions.find(name).chain).order_by("position"), lambda each: each.body
    )


@router.post("/loops/{name}/pause", response=LoopOut, auth=OPERATOR)
def pause(request: Request, name: str) -> LoopOut:
    """Its triggers start no goal until it is resumed."""
    pauses.set_paused(loop := revisions.find(name), True, by=request.auth.name)
    return present(loop)


@router.post("/loops/{name}/resume", response=LoopOut, auth=OPERATOR)
def resume(request: Request, name: str) -> LoopOut:
    """Lifts the loop's own pause."""
    pauses.set_paused(loop := revisions.find(name), False, by=request.auth.name)
    return present(loop)


@router.get("/pause", response=SwitchOut)
def get_switch(request: Request) -> SwitchOut:
    """Whether everything is stopped, and by whom."""
    return SwitchOut(paused=bool(by := pauses.stopped_by()), by=by)


@router.post("/pause", response=SwitchOut, auth=OPERATOR)
def stop_everything(request: Request) -> SwitchOut:
    """Ends running agents, keeps their work, and starts or publishes nothing until `/resume`."""
    pauses.set_paused(None, True, by=request.auth.name)
    return get_switch(request)


@router.post("/resume", response=SwitchOut, auth=OPERATOR)
def resume_everything(request: Request) -> SwitchOut:
    """Loops that were paused one by one stay paused."""
    pauses.set_paused(None, False, by=request.auth.name)
    return get_switch(request)
