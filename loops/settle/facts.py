"""Reads what an iteration's steps stored into the facts that the decision needs."""

from harnesses.jobs import Cause, Status
from loops.budgets import Budget
from loops.models import Execution, Iteration
from loops.settle.decision import RETRY_REASONS, Facts, is_repeating

MAX_RETRIES = 6


def gather(iteration: Iteration, budget: Budget) -> Facts:
    agent, artifact = iteration.agent, iteration.artifact
    result = agent.result
    statuses = [check["status"] for check in iteration.checks]
    blocks = {rail["on_block"] for rail in iteration.rails if rail["status"] == "blocked"}
    return Facts(
        status=result.status if result else None,
        # An iteration that redoes a step asked nothing of the harness.
        cause=result.cause if result and not iteration.redoes else Cause.NONE,
        blocker=bool(result and result.blocker),
        may_be_running=agent.status == Execution.RUNNING,
        halt=iteration.halt,
        fault=iteration.fault,
        rail="escalate" if "escalate" in blocks else "repair" if blocks else "",
        checks_pass=bool(statuses) and all(status == "passed" for status in statuses),
        checks_fail="failed" in statuses,
        went_green=any(check["status"] == "passed" and check["base"] != "passed" for check in iteration.checks),
        differs=bool(artifact and artifact.commit != artifact.parent and artifact != iteration.goal.published),
        rejected=bool(artifact and artifact.rejected),
        allow_no_change=iteration.definition.allow_no_change,
        may_retry=retries_in_a_row(iteration) < MAX_RETRIES,
        repeating=bool(repetition(iteration, budget.limits.repeats)),
        has_budget=not budget.gaps,
    )


def uses_an_iteration(iteration: Iteration) -> bool:
    """Whether an agent got to work. A run that the harness turned away, with nothing spent or changed, is free."""
    result = iteration.agent.result
    if iteration.redoes or result is None or not result.started:
        return False
    if result.cause not in (*RETRY_REASONS, Cause.CREDENTIALS_REFUSED, Cause.COULD_NOT_START):
        return True
    before = iteration.goal.iterations.filter(sequence__lt=iteration.sequence).exclude(artifact=None).last()
    found = before.artifact.commit if before and before.artifact else iteration.goal.base
    spent = result.usage and (result.usage.tokens or result.usage.cost)
    return bool(spent or (iteration.artifact and iteration.artifact.commit != found))


def retries_in_a_row(iteration: Iteration) -> int:
    earlier = iteration.goal.iterations.filter(sequence__lt=iteration.sequence)
    last_other = earlier.exclude(decision="retry").last()
    return iteration.sequence - 1 - (last_other.sequence if last_other else 0)


def repetition(iteration: Iteration, limit: int) -> str:
    """`failure` or `tree`, if this iteration makes `limit` with the same one. Interrupted runs don't count."""
    goal = iteration.goal
    since = goal.iterations.filter(sequence__gt=goal.repeats_after, sequence__lt=iteration.sequence)
    tries = [
        each for each in [*since.exclude(decision="retry").select_related("artifact"), iteration] if _is_a_try(each)
    ]
    if iteration not in tries:
        return ""
    if is_repeating([each.fingerprint for each in tries], limit):
        return "failure"
    # With a limit of one, any tree would count as its own repeat.
    return "tree" if is_repeating([each.artifact.tree for each in tries if each.artifact], max(limit, 2)) else ""


def _is_a_try(iteration: Iteration) -> bool:
    return bool(iteration.checks) and not iteration.fault and iteration.agent.status != Status.INTERRUPTED
