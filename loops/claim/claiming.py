"""Turns a due goal into an iteration, if its loop and harness have room and it has the budget."""

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.utils import timezone

from harnesses.models import Harness
from loops import budgets, heartbeats, states, steps
from loops.models import Escalation, Execution, Goal, Heartbeat, Installation, Iteration, Loop
from loops.text import listed, plural

Step = Iteration.Step


def due_goals() -> QuerySet[Goal]:
    return Goal.objects.filter(state__in=Goal.CLAIMABLE, due_at__lte=timezone.now())


def claim_due() -> None:
    """Claims all that can run. Loops take turns, so a long queue on one does not starve the others."""
    loops = _in_turn()
    while loops:
        loops = [loop_id for loop_id in loops if _claim_next(loop_id)]


def _in_turn() -> list[int]:
    """Loops with a due goal: those with the fewest running first, then those that have waited longest for a turn."""
    unsettled = Iteration.objects.filter(settled_at=None).order_by()
    running = dict(unsettled.values_list("goal__loop").annotate(Count("id")))
    loops = Loop.objects.filter(Exists(due_goals().filter(loop=OuterRef("pk")))).order_by("claimed_at")
    return sorted(loops.values_list("id", flat=True), key=lambda loop_id: running.get(loop_id, 0))


@transaction.atomic
def _claim_next(loop_id: int) -> bool:
    """Moves the loop's oldest due goal on. Returns False once no more of its goals can move."""
    Installation.lock()
    due = due_goals().filter(loop=loop_id)
    goal = due.select_for_update(no_key=True).order_by("created_at").first()
    if goal is None:
        return False
    definition = goal.loop.revision.definition
    harness = Harness.objects.filter(name=definition.harness).first()
    if harness is None:
        detail = f"The loop's harness {definition.harness!r} no longer exists."
        states.escalate(goal, Escalation.Kind.ERROR, "harness_error", detail)
    elif not goal.redo_step and (gaps := budgets.of(goal).gaps):
        states.escalate(goal, Escalation.Kind.BUDGET, "budget", f"The goal has used {listed(list(gaps.values()))}.")
    elif wait := _reason_to_wait(goal.loop, harness):
        states.keep_waiting(due, *wait)
        return False
    else:
        _open_iteration(goal, harness)
    return True


def _reason_to_wait(loop: Loop, harness: Harness) -> tuple[str, str] | None:
    concurrency = loop.revision.definition.concurrency
    if harness.held_until and harness.held_until > timezone.now():
        return "harness_held", f"The harness {harness.name} is held until {harness.held_until:%Y-%m-%d %H:%M:%S} UTC."
    if Iteration.objects.filter(settled_at=None, goal__loop=loop).count() >= concurrency:
        return "concurrency", f"This loop runs {plural(concurrency, 'goal')} at once."
    if harness.executions.filter(status__in=Execution.OPEN).count() >= harness.capacity:
        return "capacity", f"The harness {harness.name} runs {plural(harness.capacity, 'agent')} at once."
    return None


def _open_iteration(goal: Goal, harness: Harness) -> None:
    last = goal.iterations.last()
    iteration = Iteration(
        goal=goal,
        goal_revision=goal.revisions.only("id").get(number=goal.revision),
        loop_revision=goal.loop.revision,
        sequence=last.sequence + 1 if last else 1,
    )
    if goal.redo_step and last:
        iteration.step, iteration.redoes, iteration.number = goal.redo_step, last.redoes or last, last.number
        iteration.host, iteration.artifact, iteration.rails = last.host, last.artifact, last.rails
        iteration.save(force_insert=True)
    else:
        untouched = goal.artifact is None or goal.artifact.commit == goal.base
        iteration.step = Step.BASELINE if iteration.definition.only_if_failing and untouched else Step.PREPARE
        iteration.number = goal.iterations.filter(counted=True).count() + 1
        iteration.host = _host_with_checkout(goal)
        iteration.save(force_insert=True)
        iteration.executions.create(harness=harness)
    goal.redo_step = ""
    Loop.objects.filter(pk=goal.loop_id).update(claimed_at=iteration.claimed_at)
    states.move(goal, Goal.State.RUNNING, "", "")
    steps.wake(iteration)


def _host_with_checkout(goal: Goal) -> str:
    executing = {beat.host for beat in heartbeats.alive() if beat.role == Heartbeat.Role.EXECUTE}
    return goal.host if goal.host in executing else ""
