"""What an iteration's agent was given, and the notes that it left."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from loops.models import Iteration, Memory
from loops.views.access import Request, page


@page
def show(request: Request, id: str) -> HttpResponse:
    iteration = get_object_or_404(Iteration, pk=id).origin
    context = {
        "iteration": iteration,
        "goal": iteration.goal,
        "agent": iteration.agent,
        "remembered": Memory.objects.filter(iteration=iteration).first(),
    }
    return render(request, "goals/iteration.html", context)


@page
def prompt(request: Request, id: str) -> HttpResponse:
    sent = get_object_or_404(Iteration, pk=id).agent.prompt
    return HttpResponse(sent or "No agent was started in this iteration.", "text/plain; charset=utf-8")
