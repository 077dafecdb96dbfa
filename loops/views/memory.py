"""A loop's memory: its versions, and a person's edit."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from loops.administration import revisions
from loops.engine import memory, memory_merge
from loops.errors import UserError
from loops.models import Loop
from loops.reporting.diffs import compare
from loops.views.access import Request, admin_action, number, page, text

PAGE_SIZE = 20


@page
def show(request: Request, name: str) -> HttpResponse:
    return _present(request, revisions.find(name))


@admin_action
def save(request: Request, name: str) -> HttpResponse:
    loop, seen = revisions.find(name), number(request.POST, "version")
    before = memory.current(loop)
    try:
        after = memory.edit(loop, text(request.POST, "text"), by=request.caller.name, seen_version=seen)
    except UserError as problem:
        return _present(request, loop, problem)
    if after is None or after == before:
        messages.success(request, "The text is unchanged.")
    else:
        confirmation = f"Saved version {after.number}."
        if after.number != seen + 1:
            confirmation += " It is merged with what was written in the meantime."
        messages.success(request, confirmation)
    return redirect("loop-memory", name)


def _present(request: Request, loop: Loop, problem: UserError | None = None) -> HttpResponse:
    latest = shown = memory.current(loop)
    if "version" in request.GET:
        shown = get_object_or_404(loop.memories, number=number(request.GET, "version"))
    before = shown and loop.memories.filter(number=shown.number - 1).first()
    # A text that could not be saved stays in the editor.
    typed = shown.text if shown else ""
    if problem:
        typed = text(request.POST, "text")
    context = {
        "loop": loop,
        "tab": "memory",
        "shown": shown,
        "latest": latest,
        "typed": typed,
        "seen": number(request.POST, "version", latest.number if latest else 0),
        "room": memory_merge.MAX_MEMORY,
        "changes": list(compare(before.text, shown.text)) if shown and before else [],
        "page": Paginator(loop.memories.defer("text").reverse(), PAGE_SIZE).get_page(request.GET.get("page")),
        "problem": problem,
    }
    return render(request, "loops/memory.html", context, status=problem.status if problem else 200)
