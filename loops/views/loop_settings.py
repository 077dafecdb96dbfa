"""Renaming and archiving a loop."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.administration import archiving, renaming, revisions
from loops.errors import Invalid, UserError
from loops.models import Loop
from loops.views.access import Request, admin_page


@admin_page
def show(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    if request.method != "POST":
        return _present(request, loop)
    try:
        loop = _carry_out(request, loop)
    except UserError as problem:
        return _present(request, revisions.find(name), problem)
    return redirect("loop-settings", loop.name)


def _carry_out(request: Request, loop: Loop) -> Loop:
    by = request.caller.name
    match request.POST.get("action"):
        case "rename":
            old_name, loop = loop.name, renaming.rename(loop, request.POST.get("name", ""), by=by)
            messages.success(request, "The name is unchanged." if old_name == loop.name else f"Renamed to {loop.name}.")
        case "free":
            renaming.free_name(loop, request.POST.get("former", ""), by=by)
            messages.success(request, f"The name {request.POST['former']} is free.")
        case "archive":
            # Only the goals that the page listed are cancelled.
            loop = archiving.archive(loop, by=by, may_cancel=request.POST.get("goals", "").split())
            messages.success(request, f"Archived {loop.name}.")
        case "unarchive":
            loop = archiving.unarchive(loop, by=by)
            messages.success(request, f"{loop.name} is in use again, at the level {loop.autonomy}.")
        case _:
            raise Invalid("The action must be one of: rename, free, archive, unarchive.")
    return loop


def _present(request: Request, loop: Loop, problem: UserError | None = None) -> HttpResponse:
    context = {
        "loop": loop,
        "tab": "settings",
        "typed_name": request.POST.get("name", loop.name),
        "webhooks": [trigger.name for trigger in loop.revision.definition.triggers if trigger.webhook],
        "unfinished": list(archiving.unfinished_goals(loop)),
        "problem": problem,
    }
    return render(request, "loops/settings.html", context, status=problem.status if problem else 200)
