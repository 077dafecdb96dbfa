"""Runs a loop's checks on one commit, in a clean checkout that is removed afterwards."""

from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from harnesses.commands import Outcome
from loops import iterations
from loops.definitions.schema import Check, Definition
from loops.git.artifacts import Work
from loops.git.checkouts import clean_checkout, remove_tree
from loops.models import CheckResult, Iteration
from loops.steps import Hold
from receipts import events
from receipts.canonical import canonical, digest

# No exit code at all, or the shell's answer for a program that it cannot execute or find.
COULD_NOT_RUN = (None, 126, 127)


def recipe(definition: Definition, check: Check) -> str:
    """Results for one commit can stand in for each other only if this is the same."""
    before = definition.checks[: definition.checks.index(check) + 1]
    shared = definition.model_dump(mode="json", include={"setup", "env", "secrets"})
    return digest(canonical([shared, [each.model_dump(mode="json") for each in before]]))


def run_checks(hold: Hold[Iteration], work: Work, variant: CheckResult.Variant) -> dict[str, CheckResult]:
    """Runs them all in the order written, and stores the results together."""
    iteration = hold.row
    folder = Path(settings.HOME, "checks", hold.worker.id, iteration.id)
    remove_tree(folder)
    try:
        checkout = clean_checkout(folder, iterations.pin_base(iteration.goal), work)
        results = list(_run_in(hold, checkout, variant))
    finally:
        remove_tree(folder)
    for check, result in zip(iteration.definition.checks, results, strict=True):
        result.commit, result.recipe = work.commit, recipe(iteration.definition, check)
    with hold.writing():
        CheckResult.objects.bulk_create(results)
    return {result.name: result for result in results}


def _run_in(hold: Hold[Iteration], checkout: Path, variant: CheckResult.Variant) -> Iterator[CheckResult]:
    iteration, definition = hold.row, hold.row.definition
    failed_setup = iterations.run_setup(hold, checkout, variant)
    for check in definition.checks:
        if failed_setup:
            outcome, status = failed_setup, "error"
            detail = f"Setup {iterations.ending(outcome, definition.setup_timeout)}."
        else:
            outcome = iterations.run_command(hold, check.run, checkout, check.timeout)
            status, detail = _status(outcome), f"It {iterations.ending(outcome, check.timeout)}."
        seconds = round(outcome.seconds, 2)
        events.record(iteration.id, "check", name=check.name, variant=variant, status=status, seconds=seconds)
        yield CheckResult(
            iteration=iteration,
            name=check.name,
            variant=variant,
            status=status,
            detail=detail,
            exit_code=outcome.exit_code,
            output=outcome.output,
            seconds=seconds,
        )


def _status(outcome: Outcome) -> str:
    if outcome.timed_out:
        return "failed"
    return "passed" if outcome.exit_code == 0 else "error" if outcome.exit_code in COULD_NOT_RUN else "failed"
