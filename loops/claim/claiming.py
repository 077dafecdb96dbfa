"""Turns a due goal into an iteration, if its loop and harness have room and it has the budget."""

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.utils import timezone

from harnesses.models import Harness
from loops import budgets, heartbeats, states, steps
from loops.claim import admission
from loops.models import Escalation, Goal, Heartbeat, Installation, Iteration, Loop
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
    elif wait := _reason_to_wait(goal, harness):
        states.keep_waiting(due, *wait)
        return False
    else:
        _open_iteration(goal, harness)
    return True


def _reason_to_wait(goal: Goal, harness: Harness) -> tuple[str, str] | None:
    concurrency = goal.loop.revision.definition.concurrency
    if Iteration.objects.filter(settled_at=None, goal__loop=goal.loop).count() >= concurrency:
        return "concurrency", f"This loop runs {plural(concurrency, 'goal')} at once."
    return None if goal.redo_step else admission.reason_to_wait(harness)


def _take_up(iteration: Iteration, last: Iteration, step: str) -> None:
    """Makes the iteration go on from the last one's work, with no agent."""
    iteration.redoes, iteration.number = last.redoes or last, last.number
    iteration.host, iteration.artifact, iteration.rails = last.host, last.artifact, last.rails
    if step == Step.REVIEW and last.loop_revision_id != iteration.loop_revision_id:
        step = Step.VERIFY
    if step == Step.REVIEW:
        iteration.checks, iteration.protected = last.checks, last.protected
    iteration.step = step
    iteration.save(force_insert=True)


def _open_iteration(goal: Goal, harness: Harness) -> None:
    last = goal.iterations.last()
    iteration = Iteration(
        goal=goal,
        goal_revision=goal.revisions.only("id").get(number=goal.revision),
        loop_revision=goal.loop.revision,
        sequence=last.sequence + 1 if last else 1,
    )
    if goal.redo_step and last:
        _take_up(iteration, last, goal.redo_step)
    else:
        untouched = goal.artifact is None or goal.artifact.commit == goal.base
        iteration.step = Step.BASELINE if iteration.definition.only_if_failing and untouched else Step.PREPARE
        iteration.number = goal.iterations.filter(counted=True).count() + 1
        iteration.host = goal.host if heartbeats.has(Heartbeat.Role.EXECUTE, goal.host) else ""
        iteration.save(force_insert=True)
        iteration.executions.create(harness=harness)
    goal.redo_step = ""
    Loop.objects.filter(pk=goal.loop_id).update(claimed_at=iteration.claimed_at)
    states.move(goal, Goal.State.RUNNING, "", "")
    steps.wake(iteration)
