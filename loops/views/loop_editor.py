"""The editor for a LOOP.md, and a loop's revisions."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from loops.administration import revisions
from loops.cycle.prompt import assemble, prompt_inputs
from loops.definitions.errors import DefinitionError
from loops.definitions.rewriting import with_value
from loops.engine import template_variables
from loops.errors import Invalid, Stale, UserError
from loops.models import Loop
from loops.reporting.diffs import compare
from loops.views.access import Request, admin_action, admin_page, number, page, text
from loops.views.preflights import run_and_show

PAGE_SIZE = 20


@admin_page
def edit(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    if request.method == "POST":
        return submit(request, loop)
    return present(request, loop, loop.revision.source, loop.revision.number)


def submit(request: Request, loop: Loop | None) -> HttpResponse:
    """Checks or saves the editor's form. With no loop, saving creates one."""
    source = text(request.POST, "source")
    seen = number(request.POST, "revision") if loop else 0
    if "save" not in request.POST:
        return present(request, loop, source, seen)
    if not loop and (created := revisions.created_from(source, by=request.caller.name)):
        # The browser has sent the form again, as on a reload during the preflight.
        return run_and_show(request, created)
    try:
        draft = revisions.review_edit(source, loop.latest if loop else None)
        saved, is_changed = revisions.apply(draft, by=request.caller.name, seen_revision=seen)
    except UserError as problem:
        if loop and isinstance(problem, Stale):
            # The page now compares the text with the other person's, so sending it again is an informed choice.
            seen = loop.revision.number
        return present(request, loop, source, seen, problem)
    if loop is None:
        _confirm(request, draft, f"Created {saved.name}.")
        return run_and_show(request, saved)
    _confirm(request, draft, f"Saved revision {saved.revision.number}." if is_changed else "The text is unchanged.")
    return redirect(saved)


def _confirm(request: Request, draft: revisions.Draft, message: str) -> None:
    messages.success(request, message)
    for warning in draft.warnings:
        messages.warning(request, warning.message)


def present(
    request: Request,
    loop: Loop | None,
    source: str,
    seen: int,
    problem: UserError | None = None,
    *,
    notes: Sequence[str] = (),
) -> HttpResponse:
    """Renders the editor with this text and the result of checking it. `seen` is the revision that was edited."""
    context: dict[str, Any] = {"loop": loop, "source": source, "seen": seen, "problem": problem, "notes": notes}
    try:
        draft = revisions.review_edit(source, loop.latest if loop else None)
        context |= {"warnings": draft.warnings, "is_valid": True}
        context["changes"] = list(compare(loop.revision.source, draft.parsed.source)) if loop else []
        context["prompt"] = _preview(draft, text(request.POST, "goal"), seen + 1)
    except DefinitionError as error:
        context |= {"mistakes": error.problems, "problem": problem and "Nothing was saved. Correct the mistakes first."}
    except Invalid as error:
        context["no_prompt"] = error
    except UserError as error:
        context["problem"] = problem = error
    return render(request, "loops/editor.html", context, status=problem.status if problem else 200)


def _preview(draft: revisions.Draft, goal: str, revision: int) -> str:
    definition = draft.parsed.definition
    values = template_variables.sample(definition)
    values["goal"]["text"] = goal or definition.standing_goal or "[The goal's text goes here.]"
    values["loop"]["revision"] = revision
    loop = Loop.objects.filter(name=definition.name).first()
    return assemble.join(assemble.parts(definition, values, prompt_inputs.for_first_goal(loop, definition)))


@page
def history(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    shown = get_object_or_404(loop.revisions, number=number(request.GET, "revision", loop.revision.number))
    before = loop.revisions.filter(number=shown.number - 1).first()
    every = loop.revisions.defer("source", "parsed").order_by("-number")
    context = {
        "loop": loop,
        "tab": "revisions",
        "shown": shown,
        "changes": list(compare(before.source, shown.source)) if before else [],
        "page": Paginator(every, PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render(request, "loops/revisions.html", context)


@admin_action
def roll_back(request: Request, name: str) -> HttpResponse:
    """Saves an earlier text as the next revision. The loop keeps its present name."""
    loop = revisions.find(name)
    old = get_object_or_404(loop.revisions, number=number(request.POST, "to"))
    seen = number(request.POST, "revision")
    source = old.source if old.definition.name == loop.name else with_value(old.source, "name", loop.name)
    try:
        draft = revisions.review_edit(source, old)
        loop, _ = revisions.apply(draft, by=request.caller.name, seen_revision=seen)
    except UserError as problem:
        return present(request, loop, source, loop.revision.number, problem)
    _confirm(request, draft, f"Revision {loop.revision.number} has the text of revision {old.number}.")
    return redirect("loop-revisions", name)
