"""What happened since a user last looked, and what kept happening in a week."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib import messages
from django.db.models import Count, Max, QuerySet, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from loops import changes, lessons
from loops.errors import Invalid
from loops.models import Escalation, Firing, Goal, Iteration, Look, Publication
from loops.views import spend
from loops.views.access import Request, action, number, page

# Looks this close together are one visit, so that coming back from a goal shows the same digest.
VISIT = timedelta(minutes=30)
FIRST_LOOK, WEEK = timedelta(days=1), timedelta(days=7)
MOST_ROWS, MOST_ITERATIONS, MOST_NOTES, MOST_WEEKS = 30, 5000, 300, 520


@dataclass(frozen=True)
class Summary:
    since: datetime
    unreviewed: int
    published: int
    stopped: int
    skipped: int
    spend: spend.Spend

    @property
    def has_news(self) -> bool:
        return bool(self.unreviewed or self.published or self.stopped or self.skipped or self.spend.runs)


def summary(user: str) -> Summary:
    now, look = timezone.now(), Look.objects.filter(user=user).first()
    since = now - FIRST_LOOK if look is None else look.since if now - look.at < VISIT else look.at
    return Summary(
        since,
        _unreviewed().count(),
        _published(since).count(),
        _stopped(since).count(),
        _skipped(since).aggregate(all=Sum("count", default=0))["all"],
        spend.of(iteration__settled_at__gte=since),
    )


@page
def show(request: Request) -> HttpResponse:
    away = summary(request.caller.name)
    Look(user=request.caller.name, since=away.since, at=timezone.now()).save()
    skipped = _skipped(away.since).values("trigger__loop__name", "trigger__name", "code")
    groups = list(skipped.annotate(times=Sum("count"), latest=Max("id")).order_by("-times")[:MOST_ROWS])
    reasons = dict(Firing.objects.filter(id__in=[each["latest"] for each in groups]).values_list("id", "reason"))
    context = {
        "tab": "away",
        "away": away,
        "unreviewed": _unreviewed()[:MOST_ROWS],
        "published": _published(away.since).exclude(unaided=True, reviewed_by="")[:MOST_ROWS],
        "stopped": _stopped(away.since)[:MOST_ROWS],
        "skipped": [(each, reasons.get(each["latest"], "")) for each in groups],
        "spent": spend.by_loop(iteration__settled_at__gte=away.since)[:MOST_ROWS],
        "most": MOST_ROWS,
    }
    return render(request, "away/digest.html", context)


@action
def mark_reviewed(request: Request) -> HttpResponse:
    chosen = [int(each) for each in request.POST.getlist("publication") if each.isdecimal() and len(each) < 10]
    for publication in _unreviewed().filter(pk__in=chosen):
        if _unreviewed().filter(pk=publication.pk).update(reviewed_by=request.caller.name):
            goal = publication.artifact.goal_id
            changes.record(request.caller.name, changes.Area.GOAL, goal, "Reviewed what it published unaided.")
    messages.success(request, "Marked as reviewed.")
    return redirect("away")


@page
def week(request: Request) -> HttpResponse:
    if (ago := number(request.GET, "ago", 0)) > MOST_WEEKS:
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
        "counts": iterations.aggregate(goals=Count("goal", distinct=True), iterations=Count("id")),
        "answers": dict(answered.values_list("action").annotate(Count("id"))),
        "spend": spend.of(iteration__claimed_at__range=period),
        "failures": lessons.failures(
            failing.values_list("goal", "goal__loop__name", "checks", "rails")[:MOST_ITERATIONS].iterator()
        )[:MOST_ROWS],
        "notes": lessons.notes(written.values_list("goal", "goal__loop__name", "note")[:MOST_NOTES])[:MOST_ROWS],
    }
    return render(request, "away/week.html", context)


def _publications() -> QuerySet[Publication]:
    return Publication.objects.exclude(published_at=None).select_related("artifact__goal__loop")


def _unreviewed() -> QuerySet[Publication]:
    """However old: a visit does not clear them."""
    return _publications().filter(unaided=True, reviewed_by="").order_by("published_at")


def _published(since: datetime) -> QuerySet[Publication]:
    return _publications().filter(published_at__gte=since).order_by("-published_at")


def _stopped(since: datetime) -> QuerySet[Goal]:
    stopped = Goal.objects.filter(state=Goal.State.STOPPED, changed_at__gte=since)
    return stopped.select_related("loop").order_by("-changed_at")


def _skipped(since: datetime) -> QuerySet[Firing]:
    return Firing.objects.filter(outcome=Firing.Outcome.SKIPPED, last_at__gte=since)
