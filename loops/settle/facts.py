"""Reads what an iteration's steps stored into the facts that the decision needs."""

from harnesses.jobs import TROUBLE, Cause, Status
from loops.budgets import Budget
from loops.models import Execution, Iteration
from loops.settle.decision import PASSING, Facts, is_repeating

MAX_RETRIES = 6


def gather(iteration: Iteration, budget: Budget) -> Facts:
    artifact, checks, result = iteration.artifact, iteration.checks, iteration.agent.result
    # With nothing new to read, reviewers are not asked.
    statuses = [each["status"] for each in checks if each["status"] != "not_run" or is_changed(iteration)]
    blocks = {rail["on_block"] for rail in iteration.rails if rail["status"] == "blocked"}
    turned_away = iteration.turned_away and iteration.turned_away.result
    services_failed = result and result.cause is Cause.SERVICES_FAILED and not iteration.redoes
    return Facts(
        status=result.status if result else None,
        cause=turned_away.cause if turned_away else Cause.NONE,
        blocker=bool(result and result.blocker),
        may_be_running=iteration.executions.filter(status=Execution.RUNNING).exists(),
        halt=iteration.halt,
        fault=iteration.fault or ("check_error" if services_failed else ""),
        rail="escalate" if "escalate" in blocks else "repair" if blocks else "",
        checks_pass=bool(statuses) and all(status in PASSING for status in statuses),
        checks_fail="failed" in statuses,
        went_green=any(check.get("went_green") for check in checks),
        reviewed=any("reviewer" in check and check["status"] in PASSING for check in checks),
        flaky="flaky" in statuses,
        touches_protected=any(each["flagged"] for each in iteration.protected)
        or any(check.get("needs_protected_changes") for check in checks),
        needs_protected=_needs_protected(iteration) and "not_run" not in statuses,
        needed_protected_before=has_needed_protected_changes(iteration),
        differs=_differs(iteration),
        rejected=bool(artifact and artifact.rejected),
        allow_no_change=iteration.definition.allow_no_change,
        may_retry=retries_in_a_row(iteration) < MAX_RETRIES,
        repeating=bool(repetition(iteration, budget.limits.repeats)),
        has_budget=not budget.gaps,
    )


def is_changed(iteration: Iteration) -> bool:
    return _differs(iteration) and not (iteration.artifact and iteration.artifact.rejected)


def _differs(iteration: Iteration) -> bool:
    artifact = iteration.artifact
    return bool(artifact and artifact.commit != artifact.parent and artifact != iteration.goal.published)


def has_needed_protected_changes(iteration: Iteration) -> bool:
    """Whether an earlier agent's checks passed only with its protected changes, since a person last answered."""
    goal = iteration.goal
    earlier = goal.iterations.filter(sequence__gt=goal.repeats_after, number__lt=iteration.number)
    return any(map(_needs_protected, earlier.only("checks", "goal")))


def _needs_protected(iteration: Iteration) -> bool:
    failing = [check for check in iteration.checks if check["status"] in ("failed", "error")]
    return bool(failing) and all(check["needs_protected_changes"] for check in failing)


def uses_an_iteration(iteration: Iteration) -> bool:
    """Whether an agent got to work. A run that the harness turned away, with nothing spent or changed, is free."""
    result = iteration.agent.result
    if iteration.redoes or result is None or not result.started:
        return False
    if result.cause not in (*TROUBLE, Cause.SERVICES_FAILED):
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
