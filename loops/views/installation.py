"""The harnesses and workers, and the record of who changed what."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from loops import fleet
from loops.errors import Invalid
from loops.models import Change
from loops.views.access import Request, admin_page, page
from loops.views.live import Region

PAGE_SIZE = 50


@page
def harnesses(request: Request) -> HttpResponse:
    region = Region.of(request, "harnesses/list.html", {"harnesses": fleet.harnesses(), "workers": fleet.workers()})
    return region.answer_poll(request) if request.htmx else render(request, "harnesses/index.html", {"region": region})


@admin_page
def changes(request: Request) -> HttpResponse:
    wanted = {name: request.GET[name] for name in ("area", "by") if request.GET.get(name)}
    if wanted.get("area", Change.Area.LOOP) not in Change.Area.values:
        raise Invalid(f"The area must be one of: {', '.join(Change.Area.values)}.")
    shown = Paginator(Change.objects.filter(**wanted).order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "accounts/changes.html", {"page": shown, "areas": Change.Area.choices, "wanted": wanted})
