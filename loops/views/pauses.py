"""Pausing one loop, and the switch that stops everything."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops.administration import revisions
from loops.installation import pauses
from loops.models import Goal
from loops.views.access import Request, action, form_page
from loops.views.return_address import back


@action
def pause(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    pauses.set_paused(loop, True, by=request.caller.name)
    return back(request, loop.get_absolute_url())


@action
def resume(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    pauses.set_paused(loop, False, by=request.caller.name)
    messages.success(request, f"Resumed {loop.name}.")
    return back(request, loop.get_absolute_url())


@form_page
def stop_everything(request: Request) -> HttpResponse:
    if request.method != "POST":
        return render(request, "loops/stop.html", {"running": Goal.objects.filter(state=Goal.State.RUNNING).count()})
    pauses.set_paused(None, True, by=request.caller.name)
    return redirect("loops")


@action
def resume_everything(request: Request) -> HttpResponse:
    pauses.set_paused(None, False, by=request.caller.name)
    messages.success(request, "Resumed. Loops that were paused individually stay paused.")
    return back(request, "loops")
