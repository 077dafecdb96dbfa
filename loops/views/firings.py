"""A loop's firings, and what one of them carried."""

import json
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models.functions import Left
from django.http import Http404, HttpResponse
from django.shortcuts import render

from loops.administration import revisions
from loops.errors import Invalid
from loops.models import Firing
from loops.reporting.firing_counts import count_firings
from loops.views.access import Request, page
from loops.views.polling import Region

PAGE_SIZE = 50
# In characters. A longer payload is not parsed, so it is shown as it was stored.
MAX_READ, MAX_SHOWN = 200_000, 20_000


@dataclass(frozen=True)
class Origin:
    """A firing and the start of its payload, as shown for the goal that it started."""

    firing: Firing
    payload: str
    is_cut: bool


def origin(**which: Any) -> Origin | None:
    """Returns the first firing that matches the filter, with the start of its payload, or None."""
    firings = Firing.objects.filter(**which).select_related("trigger__loop").defer("payload_text")
    firing = firings.annotate(start=Left("payload_text", MAX_READ)).first()
    if not firing:
        return None
    payload = firing.start
    if 0 < len(payload) < MAX_READ:
        payload = json.dumps(json.loads(payload), indent=2, ensure_ascii=False)
    return Origin(firing, payload[:MAX_SHOWN], len(payload) > MAX_SHOWN)


@page
def index(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    outcome, trigger = request.GET.get("outcome", ""), request.GET.get("trigger", "")
    names = list(loop.triggers.order_by("name").values_list("name", flat=True))
    if outcome and outcome not in Firing.Outcome.values:
        raise Invalid(f"The outcome must be one of: {', '.join(Firing.Outcome.values)}.")
    if trigger and trigger not in names:
        raise Invalid("This loop has never had that trigger.")
    chosen = {"trigger__loop": loop, "trigger__name__in": [trigger] if trigger else names}
    among = Firing.objects.filter(**chosen)
    counts = {each: count for (each,), count in count_firings("outcome", **chosen).items()}
    rows = (among.filter(outcome=outcome) if outcome else among).select_related("trigger").defer("payload_text")
    context = {
        "loop": loop,
        "page": Paginator(rows.order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page")),
        "outcome": outcome,
        "trigger": trigger,
        "names": names,
        "total": sum(counts.values()),
        "counts": [(each, counts.get(each, 0)) for each in Firing.Outcome.values if each in counts or each == outcome],
    }
    region = Region.render(request, "firings/list.html", context)
    if request.htmx:
        return region.answer_poll(request)
    return render(request, "firings/index.html", {"loop": loop, "tab": "firings", "region": region})


@page
def show(request: Request, pk: int) -> HttpResponse:
    if not (found := origin(pk=pk)):
        raise Http404
    context = {"loop": found.firing.trigger.loop, "firing": found.firing, "origin": found}
    return render(request, "firings/firing.html", context)
