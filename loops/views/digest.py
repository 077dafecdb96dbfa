"""The digest's pages: what happened since a user last looked, and what kept happening in a week."""

from datetime import timedelta

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from loops.errors import Invalid
from loops.goals import inbox
from loops.models import Escalation, Firing, Goal, Iteration
from loops.reporting import digest, loop_status, recurring, result_counts
from loops.text import plural
from loops.views.access import Request, action, number, page

WEEK = timedelta(days=7)
MOST_ROWS, MOST_ITERATIONS, MOST_NOTES, MOST_WEEKS = 30, 5000, 300, 520


@page
def show(request: Request) -> HttpResponse:
    digest.record_visit(request.caller.name)
    away = digest.summarise(request.caller.name)
    skips, spent = away.skips[:MOST_ROWS], digest.spend_by_loop(away.since)
    reasons = dict(Firing.objects.filter(id__in=[each.latest for each in skips]).values_list("id", "reason"))
    with_goal = "artifact__goal__loop"
    unreviewed = list(digest.unreviewed_results().select_related(with_goal).order_by("published_at")[:MOST_ROWS])
    accepted = result_counts.accepted(away.since).select_related(with_goal).order_by("-published_at")
    not_listed_yet = accepted.exclude(pk__in=[each.pk for each in unreviewed])
    held = Goal.objects.filter(loop_status.HELD, state__in=Goal.OPEN).select_related("loop")
    context = {
        "tab": "away",
        "away": away,
        "unreviewed": unreviewed,
        "all_unreviewed_went_out": not digest.unreviewed_results().exclude(result_counts.WENT_OUT).exists(),
        "blocked": inbox.open_items().filter(goal__state=Goal.State.ESCALATED)[:MOST_ROWS],
        "held": held.order_by("changed_at")[:MOST_ROWS],
        "approvals": inbox.open_items().filter(goal__state=Goal.State.AWAITING_APPROVAL)[:MOST_ROWS],
        "stopped": digest.stopped_goals(away.since).select_related("loop").order_by("-changed_at")[:MOST_ROWS],
        "published": not_listed_yet.filter(result_counts.WENT_OUT)[:MOST_ROWS],
        "unpublished": not_listed_yet.exclude(result_counts.WENT_OUT)[:MOST_ROWS],
        "skipped": [(each, reasons.get(each.latest, "")) for each in skips],
        "spent": spent[:MOST_ROWS],
        "loops_that_spent": len(spent),
        "most": MOST_ROWS,
    }
    return render(request, "away/digest.html", context)


@action
def mark_reviewed(request: Request) -> HttpResponse:
    chosen = [int(each) for each in request.POST.getlist("publication") if each.isdecimal() and len(each) < 10]
    if marked := digest.mark_reviewed(chosen, by=request.caller.name):
        messages.success(request, f"Marked {plural(marked, 'result')} as reviewed.")
    else:
        messages.warning(request, "Nothing was marked. Someone may have reviewed these results meanwhile.")
    return redirect("away")


@page
def week(request: Request) -> HttpResponse:
    ago = number(request.GET, "ago", 0)
    if ago > MOST_WEEKS:
        raise Invalid(f"A week can be at most {MOST_WEEKS} weeks ago.")
    end = timezone.now() - ago * WEEK
    period = (end - WEEK, end)
    iterations = Iteration.objects.filter(claimed_at__range=period)
    failing = iterations.exclude(decision__in=["", "complete"]).order_by("-claimed_at")
    answered = Escalation.objects.filter(closed_at__range=period).exclude(action="")
    written = answered.exclude(note="").exclude(action=Escalation.Action.APPROVE).order_by("-closed_at")
    context = {
        "tab": "week",
        "ago": ago,
        "period": period,
        "week": digest.summarise_week(*period),
        "failures": recurring.failures(
            failing.values_list("goal", "goal__loop__name", "checks", "rails")[:MOST_ITERATIONS].iterator()
        )[:MOST_ROWS],
        "notes": recurring.notes(written.values_list("goal", "goal__loop__name", "note")[:MOST_NOTES])[:MOST_ROWS],
    }
    return render(request, "away/week.html", context)
