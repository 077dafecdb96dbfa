"""The page that asks before a harness or a secret is deleted."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.errors import Refused
from loops.views.access import Request


def confirm_deletion(
    request: Request, kind: str, name: str, delete: Callable[..., None], *, list_route: str, **context: Any
) -> HttpResponse:
    """Shows what uses the harness or secret, and calls `delete` on a POST. `kind` is also the route of its page."""
    problem = None
    if request.method == "POST":
        try:
            delete(name, by=request.caller.name, agreed=request.POST.getlist("dependent"))
        except Refused as refusal:
            problem = refusal
        else:
            messages.success(request, f"Deleted the {kind} {name}.")
            return redirect(list_route)
    context |= {"kind": kind, "name": name, "list_route": list_route, "problem": problem}
    return render(request, "admin/delete.html", context, status=problem.status if problem else 200)
