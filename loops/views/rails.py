"""A loop's rails, what each has blocked, and the audit of its rules."""

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render

from loops.administration import revisions
from loops.cycle.prompt.base_files import last_guides
from loops.definitions.rails import POINTS
from loops.definitions.rule_audit import audit
from loops.views.access import Request, page

PAGE_SIZE = 25


@page
def index(request: Request, name: str) -> HttpResponse:
    loop, chosen = revisions.find(name), request.GET.get("rail", "")
    definition = loop.revision.definition
    counts = dict(loop.blocks.values_list("rail").annotate(Count("id")).order_by("rail"))
    blocks = loop.blocks.filter(rail=chosen) if chosen in counts else loop.blocks.all()
    shown = blocks.select_related("iteration__goal").only(
        *("loop", "rail", "point", "on_block", "detail", "call", "created_at"),
        *("iteration__number", "iteration__sequence", "iteration__goal__title"),
    )
    in_order = sorted(definition.rails, key=lambda rail: POINTS.index(rail.point))
    context = {
        "loop": loop,
        "tab": "rails",
        "rails": [(rail, counts.get(rail.name, 0)) for rail in in_order],
        "counts": counts,
        "chosen": chosen if chosen in counts else "",
        "page": Paginator(shown.order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page")),
        "audit": audit(definition, last_guides(loop)),
    }
    return render(request, "loops/rails.html", context)
