"""Measures an iteration: its checks at the base, and on the stored artifact."""

from typing import Any

from harnesses.jobs import Cause
from loops import iterations
from loops.definitions.schema import Check
from loops.git.artifacts import Work
from loops.models import CheckResult, Iteration
from loops.steps import Hold
from loops.verify.fingerprints import fingerprint
from loops.verify.running import recipe, run_checks

Step, Variant = Iteration.Step, CheckResult.Variant

HARNESS_TROUBLE = (Cause.RATE_LIMITED, Cause.UNAVAILABLE, Cause.CREDENTIALS_REFUSED, Cause.COULD_NOT_START)


def baseline(hold: Hold[Iteration]) -> None:
    """For `only_if_failing`: an agent starts only if a check fails at the base."""
    if hold.row.halt:
        raise iterations.Halted
    iterations.pin_base(hold.row.goal)
    at_base = _at_base(hold)
    if any(result.status == "failed" for result in at_base.values()):
        iterations.advance(hold, Step.PREPARE)
    else:
        _conclude(hold, at_base, at_base)


def verify(hold: Hold[Iteration]) -> None:
    iteration = hold.row
    assert iteration.artifact is not None
    if iteration.halt or _never_got_going(iteration):
        raise iterations.Halted
    at_base = _at_base(hold)
    # An earlier attempt at this step may have stored them before its worker died.
    results = {result.name: result for result in iteration.check_results.filter(variant=Variant.ARTIFACT)}
    _conclude(hold, at_base, results or run_checks(hold, iteration.artifact.work, Variant.ARTIFACT))


def _never_got_going(iteration: Iteration) -> bool:
    result, artifact = iteration.agent.result, iteration.artifact
    return bool(result and result.cause in HARNESS_TROUBLE and artifact and artifact.commit == artifact.parent)


def _at_base(hold: Hold[Iteration]) -> dict[str, CheckResult]:
    """Results at the base are kept for the goal, unless a check could not run."""
    iteration, goal = hold.row, hold.row.goal
    recipes = [recipe(iteration.definition, check) for check in iteration.definition.checks]
    stored = CheckResult.objects.filter(iteration__goal=goal, variant=Variant.BASE, recipe__in=recipes)
    known = {each.name: each for each in stored if each.status != "error" or each.iteration_id == iteration.id}
    return known if len(known) == len(recipes) else run_checks(hold, Work(goal.base, goal.base), Variant.BASE)


def _conclude(hold: Hold[Iteration], at_base: dict[str, CheckResult], results: dict[str, CheckResult]) -> None:
    checks = [_judge(check, at_base[check.name], results[check.name]) for check in hold.row.definition.checks]
    if broken := [results[check["name"]] for check in checks if check["status"] == "error"]:
        detail = f"The check {broken[0].name} could not run. {broken[0].detail}\n{broken[0].output[-1500:]}"
        iterations.fail(hold, detail.strip(), "check_error", checks=checks)
        return
    failing = {check["name"]: results[check["name"]].output for check in checks if check["status"] == "failed"}
    iterations.advance(hold, Step.SETTLE, checks=checks, fingerprint=fingerprint(failing))


def _judge(check: Check, at_base: CheckResult, result: CheckResult) -> dict[str, Any]:
    # If it could run at the base, it is the agent's change that keeps it from running now.
    status = "failed" if result.status == "error" and at_base.status != "error" else result.status
    return {
        "name": check.name,
        "status": status,
        "base": at_base.status,
        "command": check.run,
        "exit_code": result.exit_code,
        "detail": result.detail,
        "seconds": result.seconds,
    }
