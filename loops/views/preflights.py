"""A loop's preflight."""

import uuid

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.administration import revisions
from loops.errors import UserError
from loops.goals import goal_actions
from loops.models import Loop, ShownPreflight
from loops.preflight.service import REPORT, preflight
from loops.views.access import Request, form_page

WORST_FIRST = ("failed", "warning", "passed")


@form_page
def show(request: Request, name: str) -> HttpResponse:
    """A POST runs a preflight. A GET shows the last one and runs nothing."""
    loop = revisions.find(name)
    if request.method == "POST":
        return run_and_show(request, loop)
    context: dict[str, object] = {"loop": loop, "tab": "preflight"}
    if last := ShownPreflight.objects.filter(loop=loop).first():
        report = REPORT.validate_python(last.report)
        gates = sorted(report.gates, key=lambda gate: WORST_FIRST.index(gate.status))
        is_current = last.revision_id == loop.latest_id
        context |= {"last": last, "report": report, "gates": gates, "is_current": is_current}
        if is_current and not report.obstacles and _awaits_its_first_goal(loop):
            context |= {"key": uuid.uuid4(), "warnings": goal_actions.warnings(loop)}
    return render(request, "loops/preflight.html", context)


def run_and_show(request: Request, loop: Loop) -> HttpResponse:
    """Runs a preflight, and redirects to the page that shows it."""
    try:
        report = REPORT.dump_python(preflight(loop), mode="json")
    except UserError as problem:
        messages.warning(request, str(problem))
        ShownPreflight.objects.filter(loop=loop).delete()
    else:
        ShownPreflight.objects.update_or_create(loop=loop, defaults={"revision": loop.revision, "report": report})
    return redirect("loop-preflight", loop.name)


def _awaits_its_first_goal(loop: Loop) -> bool:
    return not loop.archived_at and loop.autonomy != Loop.Autonomy.READINESS and not loop.goals.exists()
