"""The harnesses and workers, and the record of who changed what."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from harnesses.models import Harness
from loops import fleet, holds
from loops.errors import Invalid
from loops.models import Change, Loop
from loops.preflight import asking
from loops.preflight.report import Report
from loops.views.access import Request, action, admin_action, admin_page, page
from loops.views.live import Region

PAGE_SIZE = 50


@page
def harnesses(request: Request) -> HttpResponse:
    region = Region.of(request, "harnesses/list.html", {"harnesses": fleet.harnesses(), "workers": fleet.workers()})
    return region.answer_poll(request) if request.htmx else render(request, "harnesses/index.html", {"region": region})


@page
def harness(request: Request, name: str) -> HttpResponse:
    return _present(request, fleet.find(name))


@admin_action
def test_harness(request: Request, name: str) -> HttpResponse:
    found = fleet.find(name)
    return _present(request, found, asking.test_harness(found))


@action
def release_harness(request: Request, name: str) -> HttpResponse:
    was_held = holds.release(fleet.find(name), by=request.caller.name)
    messages.success(request, f"Ended the hold on {name}." if was_held else f"{name} is no longer held.")
    return redirect("harness", name)


def _present(request: Request, harness: Harness, report: Report | None = None) -> HttpResponse:
    loops = Loop.objects.filter(latest__source__contains=harness.name).select_related("latest")
    context = {
        "harness": fleet.harnesses().get(pk=harness.pk),
        "abilities": fleet.abilities(harness),
        "loops": [loop for loop in loops if harness.name in loop.revision.definition.harnesses.values()],
        "report": report,
    }
    return render(request, "harnesses/harness.html", context)


@admin_page
def changes(request: Request) -> HttpResponse:
    wanted = {name: request.GET[name] for name in ("area", "by") if request.GET.get(name)}
    if wanted.get("area", Change.Area.LOOP) not in Change.Area.values:
        raise Invalid(f"The area must be one of: {', '.join(Change.Area.values)}.")
    shown = Paginator(Change.objects.filter(**wanted).order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/changes.html", {"page": shown, "areas": Change.Area.choices, "wanted": wanted})
