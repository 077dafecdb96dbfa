"""An artifact's patch, whole or a part of one file at a time."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from loops.errors import NotFound
from loops.models import Artifact
from loops.views import diffs
from loops.views.access import Request, number, page


@page
def patch(request: Request, pk: int) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk)
    disposition = f'attachment; filename="{artifact.commit[:12]}.patch"'
    return HttpResponse(artifact.patch, "application/octet-stream", headers={"Content-Disposition": disposition})


@page
def lines(request: Request, pk: int, index: int) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk)
    files = diffs.files(artifact.patch)
    if index >= len(files):
        raise NotFound("This patch has no such file.")
    start, every = number(request.GET, "start", 0), files[index].lines()
    end = start + diffs.MORE_LINES
    context = {"artifact": artifact, "file": files[index], "lines": every[start:end], "more": end < len(every)}
    return render(request, "parts/diff_lines.html", context | {"start": end})
