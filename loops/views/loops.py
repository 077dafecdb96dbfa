"""The list of loops, one loop's overview, its preflight, and dispatching it."""

import uuid
from collections import Counter, defaultdict
from typing import Any

from django.contrib import messages
from django.db.models import Exists, OuterRef, Q, Subquery
from django.http import HttpResponse
from django.shortcuts import redirect, render

from loops import goals, isolation, memory, revisions
from loops.claim.context import last_guides
from loops.definitions.audit import audit
from loops.errors import Problem, Refused
from loops.models import Escalation, Goal, Loop, Poll, Trigger
from loops.triggers import taking
from loops.views import allowances, triggers
from loops.views.access import Request, action, page, text
from loops.views.goals import listing
from loops.views.live import Region

RECENT_GOALS = 12
# SQLite limits how many alternatives a condition may have.
LOOPS_IN_A_QUERY = 200


@page
def index(request: Request) -> HttpResponse:
    own = Goal.objects.filter(loop=OuterRef("pk"))
    schedules = Trigger.objects.filter(loop=OuterRef("pk"), active=True).exclude(next_fire_at=None)
    found = Loop.objects.select_related("latest").annotate(
        changed_at=Subquery(own.order_by("-changed_at").values("changed_at")[:1]),
        recent_since=Subquery(own.order_by("-created_at").values("created_at")[RECENT_GOALS - 1 : RECENT_GOALS]),
        poll_failed=Exists(Poll.objects.filter(trigger__loop=OuterRef("pk"), step=Poll.POLL).exclude(failure="")),
        next_fire_at=Subquery(schedules.order_by("next_fire_at").values("next_fire_at")[:1]),
    )
    loops = _with_activity(list(found))
    accounts = {each.loop: each for each in allowances.of_loops(list(loops))}
    rows = sorted(((loop, accounts[loop]) for loop in loops), key=lambda row: not _has_trouble(*row))
    region = Region.of(request, "loops/list.html", {"rows": rows})
    return region.answer_poll(request) if request.htmx else render(request, "loops/index.html", {"region": region})


def _with_activity(loops: list[Any]) -> list[Any]:
    """The busiest first. Each query reads only what is open or recent, however long the loops have run."""
    items = Counter(Escalation.objects.filter(closed_at=None).values_list("goal__loop", flat=True))
    running = Counter(Goal.objects.filter(state=Goal.State.RUNNING).values_list("loop", flat=True))
    recent = defaultdict(list)
    for start in range(0, len(loops), LOOPS_IN_A_QUERY):
        some = loops[start : start + LOOPS_IN_A_QUERY]
        wanted = [
            Q(loop=each, created_at__gte=each.recent_since) if each.recent_since else Q(loop=each) for each in some
        ]
        for goal in Goal.objects.filter(Q(*wanted, _connector=Q.OR)):
            recent[goal.loop_id].append(goal)
    for loop in loops:
        loop.items, loop.running = items[loop.pk], running[loop.pk]
        loop.recent = sorted(recent[loop.pk], key=lambda goal: goal.created_at, reverse=True)[:RECENT_GOALS]
    return sorted(loops, key=lambda loop: (-loop.items, -loop.running, loop.name))


def _has_trouble(loop: Any, account: allowances.Account) -> bool:
    last = loop.recent[0] if loop.recent else None
    is_stuck = last and (last.reason == "repeated_failure" or last.state == Goal.State.WAITING)
    return bool(loop.items or loop.poll_failed or is_stuck or account.standing == "used_up")


@page
def show(request: Request, name: str) -> HttpResponse:
    loop = revisions.find(name)
    return _goals_of(request, loop).answer_poll(request) if request.htmx else _present(request, loop)


@action
def dispatch(request: Request, name: str) -> HttpResponse:
    loop, typed = revisions.find(name), text(request.POST, "goal")
    try:
        goal = taking.dispatch(
            loop,
            by=request.caller.name,
            text=typed if typed.strip() else None,
            base=request.POST.get("base", "").strip(),
            issue=request.POST.get("issue", "").strip() or None,
            key=request.POST.get("key", ""),
        )
    except Problem as problem:
        return _present(request, loop, problem)
    messages.success(request, f"Dispatched: {goal.title}")
    for warning in goals.warnings(loop):
        messages.warning(request, warning)
    return redirect(goal)


def _goals_of(request: Request, loop: Loop) -> Region:
    context = listing(request, loop.goals.all()) | {"loop": loop}
    return Region.of(request, "goals/list.html", context, path=loop.get_absolute_url())


def _sandbox(loop: Loop) -> isolation.Isolation:
    try:
        return isolation.here(loop.revision.definition)
    except Refused as refusal:
        return isolation.Isolation("refused", f"{refusal} No goal can run on this host.")


def _present(request: Request, loop: Loop, problem: Problem | None = None) -> HttpResponse:
    context = {
        "loop": loop,
        "tab": "overview",
        "triggers": triggers.of(loop),
        "definition": loop.revision.definition,
        "account": allowances.of_loops([loop])[0],
        "sandbox": _sandbox(loop),
        "audit": audit(loop.revision.definition, last_guides(loop)),
        "memory": memory.current(loop),
        "region": _goals_of(request, loop),
        "warnings": goals.warnings(loop),
        "key": uuid.uuid4(),
        "problem": problem,
    }
    return render(request, "loops/loop.html", context, status=problem.status if problem else 200)
