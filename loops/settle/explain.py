"""Puts a decision into a sentence or two, for the operator and for the next agent."""

from loops.budgets import Budget
from loops.models import Iteration
from loops.settle.decision import Decision, Facts
from loops.settle.facts import repetition
from loops.text import clip, listed, plural


def explain(iteration: Iteration, decision: Decision, facts: Facts, budget: Budget) -> str:
    result = iteration.agent.result
    ending = result.detail if result and not facts.finished_normally else ""
    limit = budget.limits.repeats
    match decision.reason:
        case "verified":
            sentences = [_passed(iteration), ending]
        case "nothing_to_do":
            sentences = [f"The checks pass {'with no change' if result else 'at the base, so no agent was started'}."]
        case "cancelled" | "superseded":
            how = "cancelled" if decision.reason == "cancelled" else "revised"
            sentences = [f"The goal was {how}.", "Its work is kept." if facts.differs else ""]
        case "rate_limited" | "harness_unavailable" | "harness_error" | "uncertain":
            sentences = [f"Harness {iteration.agent.harness.name}: {ending}"]
        case "check_error" | "internal_error":
            sentences = [iteration.fault_detail]
        case "blocked":
            sentences = [f"The agent says that it is blocked: {clip(result.blocker if result else '', 1000)}"]
        case "repeated_failure" if repetition(iteration, limit) == "failure":
            sentences = [f"{_the_checks(iteration, 'failed')} failed in the same way {plural(limit, 'time')}.", ending]
        case "repeated_failure":
            sentences = [
                f"The agent left the same files {plural(max(limit, 2), 'time')}.",
                _gap(iteration, facts),
                ending,
            ]
        case "budget":
            sentences = [f"The goal has used {listed(list(budget.gaps.values()))}.", _gap(iteration, facts), ending]
        case _:
            sentences = [_gap(iteration, facts), ending]
    return " ".join(filter(None, sentences))


def _the_checks(iteration: Iteration, status: str, *, changed: bool = False) -> str:
    names = [each["name"] for each in iteration.checks if each["status"] == status]
    if changed:
        names = [each["name"] for each in iteration.checks if each["name"] in names and each["base"] != status]
    return f"The check{'s' if len(names) > 1 else ''} {listed(names)}" if names else ""


def _passed(iteration: Iteration) -> str:
    if fixed := _the_checks(iteration, "passed", changed=True):
        return f"{fixed} went from failing to passing."
    return "The checks pass, as they did at the base."


def _gap(iteration: Iteration, facts: Facts) -> str:
    """What stands between this iteration and `complete`."""
    gaps = [rail["detail"] for rail in iteration.rails if rail["status"] == "blocked"]
    if facts.checks_fail:
        gaps.append(f"{_the_checks(iteration, 'failed')} failed{'' if facts.differs else ', and nothing was changed'}.")
    if gaps:
        return " ".join(gaps)
    if not facts.finished_normally:
        return "The agent did not finish."
    if facts.rejected and facts.differs:
        return "The files are the same as those that a person sent back or superseded."
    return "The checks pass, but nothing was changed."
