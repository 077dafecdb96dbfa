"""A goal's changes or its report, and a patch whole or in parts. `?delta=` narrows a patch to one iteration's."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from loops import goals
from loops.errors import NotFound
from loops.models import Artifact, Delta
from loops.views import diffs, reports
from loops.views.access import Request, number, page

MOST_ITERATIONS = 30


@page
def changes(request: Request, id: str) -> HttpResponse:
    goal = goals.find(id)
    stored = goal.iterations.filter(redoes=None).exclude(artifact=None) | goal.iterations.exclude(delta=None)
    context = {"goal": goal, "iterations": list(stored.reverse()[:MOST_ITERATIONS])[::-1], "shown": None}
    artifact, delta, iteration = goal.artifact, None, goal.iterations.exclude(artifact=None).last()
    if "iteration" in request.GET:
        iteration = get_object_or_404(goal.iterations.exclude(artifact=None), sequence=number(request.GET, "iteration"))
        artifact, delta = iteration.artifact, Delta.objects.filter(iteration=iteration).first()
        context["shown"] = iteration
    protected = {each["path"]: each["why"] for each in (iteration.protected if iteration else []) if each["flagged"]}
    left_out = iteration.origin.left_out if iteration else []
    context |= {"diff": artifact and diffs.of(artifact, protected, delta, left_out), "report": reports.of(artifact)}
    return render(request, "goals/changes.html", context)


@page
def patch(request: Request, pk: int) -> HttpResponse:
    artifact, delta = _find(request, pk)
    headers = {"Content-Disposition": f'attachment; filename="{artifact.commit[:12]}.patch"'}
    return HttpResponse((delta or artifact).patch, "application/octet-stream", headers=headers)


@page
def report(request: Request, pk: int) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk)
    headers = {"Content-Disposition": f'attachment; filename="report-{artifact.goal_id}.md"'}
    return HttpResponse(artifact.report, "text/markdown; charset=utf-8", headers=headers)


@page
def lines(request: Request, pk: int, index: int) -> HttpResponse:
    artifact, delta = _find(request, pk)
    files = diffs.files((delta or artifact).patch)
    if index >= len(files):
        raise NotFound("This patch has no such file.")
    start, every = number(request.GET, "start", 0), files[index].lines()
    end = start + diffs.MORE_LINES
    context = {"artifact": artifact, "delta": delta, "file": files[index], "lines": every[start:end]}
    return render(request, "parts/diff_lines.html", context | {"start": end, "more": end < len(every)})


def _find(request: Request, pk: int) -> tuple[Artifact, Delta | None]:
    artifact, named = get_object_or_404(Artifact, pk=pk), request.GET.get("delta")
    return artifact, get_object_or_404(Delta, pk=named, iteration__artifact=artifact) if named else None
