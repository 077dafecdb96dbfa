"""The page of notices: what was sent, what waits, and why something failed."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from loops.errors import Invalid, Refused
from loops.models import Notice
from loops.notices import outgoing, resend
from loops.text import plural
from loops.views.access import Request, admin_page, number

PAGE_SIZE = 50

Status = Notice.Status
# The icon and the colour of each status.
STYLES = {
    Status.FAILING: ("again", "warn"),
    Status.GIVEN_UP: ("cross", "bad"),
    Status.WAITING: ("clock", "quiet"),
    Status.SENT: ("check", "good"),
    Status.DROPPED: ("skip", "quiet"),
}


@admin_page
def index(request: Request) -> HttpResponse:
    if request.method == "POST":
        _send_again(request)
        return redirect(request.get_full_path())
    wanted = {name: request.GET[name] for name in ("status", "receiver") if request.GET.get(name)}
    if wanted.get("status", Status.SENT) not in Status.values:
        raise Invalid(f"The status must be one of: {', '.join(Status.values)}.")
    notices = Notice.with_status()
    if "receiver" in wanted:
        notices = notices.filter(receiver=wanted["receiver"])
    counts = dict(notices.values_list("status").annotate(Count("id")))
    shown = Paginator(notices.filter(**wanted).select_related("item").order_by("-id"), PAGE_SIZE)
    page = shown.get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": [(notice, _status_style(notice.status), not resend.why_not_again(notice)) for notice in page],
        "filters": [(_status_style(status), counts[status]) for status in STYLES if status in counts],
        "total": sum(counts.values()),
        "failed": resend.failed().count(),
        "wanted": wanted,
        "has_receivers": bool(outgoing.receivers(None)),
        "now": timezone.now(),
    }
    return render(request, "notices/index.html", context)


def _status_style(status: str) -> dict[str, str]:
    shape, tone = STYLES[Status(status)]
    return {"value": status, "word": Status(status).label.capitalize(), "shape": shape, "tone": tone}


def _send_again(request: Request) -> None:
    if request.POST.get("do") == "failed":
        count = resend.send_failed_again(by=request.caller.name)
        messages.success(request, f"{plural(count, 'notice')} will be sent again.")
        return
    try:
        notice = resend.send_again(number(request.POST, "notice"), by=request.caller.name)
    except Refused as refusal:
        messages.warning(request, str(refusal))
    else:
        messages.success(request, f"The notice will be sent to {notice.receiver} again.")
