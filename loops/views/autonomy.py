"""The page that shows a loop's level of autonomy and its track record, and the action that changes the level."""

from typing import NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.administration import revisions
from loops.engine import autonomy
from loops.engine.autonomy import Level
from loops.errors import UserError
from loops.models import Loop
from loops.views.access import Request, admin_action, page, text
from receipts.models import Receipt

PAGE_SIZE = 20
ALLOWS = {
    Level.READINESS: "Runs only a preflight, and starts no goals.",
    Level.MANUAL: "Runs when a person dispatches. Triggers are only recorded.",
    Level.SCHEDULED: "Triggers start goals. Every result waits for approval.",
    Level.AUTONOMOUS: (
        "Publishes without approval, unless a result is flagged. "
        f"One in {autonomy.ONE_SAMPLE_IN} still waits for approval, as a sample."
    ),
}


class LevelRow(NamedTuple):
    level: str
    allows: str
    # How many approvals the level needs, and what percentage of the latest verdicts must be approvals.
    approvals: int
    share: int
    lacks: str
    is_above: bool


@page
def show(request: Request, name: str) -> HttpResponse:
    return _present(request, revisions.find(name))


@admin_action
def change(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    try:
        receipt = autonomy.change(
            loop, text(request.POST, "level"), by=request.caller.name, reason=text(request.POST, "reason")
        )
    except UserError as problem:
        return _present(request, loop, problem)
    messages.success(request, f"{loop.name} is {'now' if receipt else 'already'} at the level {loop.autonomy}.")
    return redirect("loop-autonomy", loop.name)


def _level_row(loop: Loop, record: autonomy.TrackRecord, level: Loop.Autonomy) -> LevelRow:
    approvals, share = autonomy.PROMOTION_THRESHOLDS.get(level, (0, 0))
    is_above = autonomy.rank(level) > autonomy.rank(loop.autonomy)
    return LevelRow(level.value, ALLOWS[level], approvals, round(100 * share), record.lacks(level), is_above)


def _present(request: Request, loop: Loop, problem: UserError | None = None) -> HttpResponse:
    record = autonomy.record_of(loop)
    changes = Receipt.objects.filter(chain=loop.chain, kind="autonomy").order_by("-position")
    context = {
        "loop": loop,
        "tab": "autonomy",
        "record": record,
        "approvals": sum(record.verdicts),
        "latest_verdicts": autonomy.LATEST_VERDICTS,
        "rungs": [_level_row(loop, record, level) for level in Level],
        "chosen": request.POST.get("level", loop.autonomy),
        "page": Paginator(changes, PAGE_SIZE).get_page(request.GET.get("page")),
        "problem": problem,
    }
    return render(request, "loops/autonomy.html", context, status=problem.status if problem else 200)
