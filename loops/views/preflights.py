"""A loop's preflight."""

from django.http import HttpResponse
from django.shortcuts import render

from loops import revisions
from loops.errors import Problem
from loops.models import Loop
from loops.preflight.asking import preflight
from loops.views.access import Request, action


@action
def run_preflight(request: Request, name: str) -> HttpResponse:
    return present_preflight(request, revisions.find(name))


def present_preflight(request: Request, loop: Loop) -> HttpResponse:
    context = {"loop": loop, "tab": "preflight"}
    try:
        report = preflight(loop)
    except Problem as problem:
        return render(request, "loops/preflight.html", context | {"problem": problem}, status=problem.status)
    gates = sorted(report.gates, key=lambda gate: ("failed", "warning", "passed").index(gate.status))
    return render(request, "loops/preflight.html", context | {"report": report, "gates": gates})
