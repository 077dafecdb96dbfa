"""A loop's queues: each item that the last poll listed, with why it is or is not taken."""

from collections import Counter

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from loops.administration import revisions
from loops.engine import queue_eligibility
from loops.errors import Invalid
from loops.views import triggers
from loops.views.access import Request, page

PAGE_SIZE = 50


@page
def index(request: Request, name: str) -> HttpResponse:
    loop, code = revisions.find(name), request.GET.get("standing", "")
    queues = [each for each in triggers.describe_triggers(loop) if each.spec.queue]
    shown = next((each for each in queues if request.GET.get("trigger", "") in ("", each.spec.name)), None)
    if not queues:
        return render(request, "loops/no_queue.html", {"loop": loop, "tab": "queue"})
    if shown is None:
        raise Invalid("This loop has no such queue.")
    if code and code not in queue_eligibility.IN_SHORT:
        raise Invalid(f"The standing must be one of: {', '.join(queue_eligibility.IN_SHORT)}.")
    listing = queue_eligibility.stored(shown.row, shown.spec)
    counts = Counter(each.code for each in listing)
    room, why_no_more = queue_eligibility.room(loop, shown.spec)
    rows = sorted((each for each in listing if code in ("", each.code)), key=lambda each: each.code != "taken")
    context = {
        "loop": loop,
        "tab": "queue",
        "queues": queues,
        "shown": shown,
        "page": Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page")),
        "code": code,
        "total": len(listing),
        "counts": [(each, counts[each]) for each in queue_eligibility.IN_SHORT if counts[each] or each == code],
        "why_no_more": "" if room or not counts[queue_eligibility.READY] else why_no_more,
        "may_be_named": (queue_eligibility.READY, *queue_eligibility.MANUAL_ONLY_CODES),
    }
    return render(request, "loops/queue.html", context)
