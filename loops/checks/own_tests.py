"""Works out which of a change's own tests fail without the change, from runs of those tests on the base's code."""

from collections.abc import Mapping, Sequence

from loops.checks import runner_output
from loops.checks.baseline import Baseline
from loops.checks.compare_tests import FAILING
from loops.checks.judge import CommandRun
from loops.checks.junit import Case
from loops.checks.results import FailureKind, FailureWithoutChange, Tested

# How many runs on the base's code must fail alike.
AGREEING_RUNS = 2
# A receipt names this many of the tests.
MAX_TESTS = 50
STRONGEST_FIRST: tuple[FailureKind, ...] = ("assertion", "unknown", "import")


def can_show_tests(baseline: Baseline) -> bool:
    """Whether a failure of this check on the base's code could be told from the failures that the base has anyway."""
    has_named_failures = baseline.check.tolerate_existing and bool(baseline.cases)
    return not baseline.check.hidden and (baseline.has_passed or has_named_failures or baseline.has_no_tests)


def tested(
    baseline: Baseline, with_change: CommandRun, on_old_code: Sequence[CommandRun], *, edits_tests: bool
) -> Tested | None:
    """Returns how the check fails without the change, or None if the runs on the base's code do not show that it does.

    `with_change` is a run that passed on the work. `edits_tests` says that the change touches existing test files.
    """
    if len(on_old_code) < AGREEING_RUNS or any(run.could_not_run for run in on_old_code):
        return None
    runs = [baseline.with_steady_ids(run) for run in on_old_code]
    cases = baseline.with_steady_ids(with_change).cases
    if cases is None:
        return _without_names(baseline, runs)
    passing = {test for test, case in cases.items() if case.status == "passed"} - baseline.unsteady - baseline.suspected
    first, *others = (_failures(baseline.cases or {}, passing, run, edits_tests=edits_tests) for run in runs)
    failures = [failure for test, failure in first.items() if all(test in other for other in others)]
    if failures:
        failures.sort(key=lambda failure: (STRONGEST_FIRST.index(failure["how"]), failure["id"]))
        return {"how": failures[0]["how"], "tests": failures[:MAX_TESTS], "count": len(failures)}
    # A command can go on after its tests, as with tests of types that only the compiler runs.
    names_a_failure = any(case.status in FAILING for run in runs for case in (run.cases or {}).values())
    return _without_names(baseline, runs) if edits_tests and baseline.has_passed and not names_a_failure else None


def _failures(
    at_base: Mapping[str, Case], passing: set[str], run: CommandRun, *, edits_tests: bool
) -> dict[str, FailureWithoutChange]:
    """Returns the tests that pass with the change, and that fail or cannot be loaded in this run on the base's code."""
    cases = run.cases or {}
    newly_failing = {
        test: case
        for test, case in cases.items()
        if case.status in FAILING and not (test in at_base and at_base[test].status in FAILING)
    }
    found = {
        test: _failure(test, "import" if runner_output.MISSING_NAME.search(case.message) else "assertion", case.message)
        for test, case in newly_failing.items()
        if test in passing
    }
    unloadable = {test: case for test, case in newly_failing.items() if case.status == "unloadable"}
    # A test can also be absent because the code makes its cases. That is no failure.
    if not unloadable and (cases or run.exit_code == 0):
        return found
    absent = passing - cases.keys()
    how = "import" if unloadable else _kind(run)
    message = next((case.message for case in unloadable.values()), "")
    if added := absent - at_base.keys():
        return found | {test: _failure(test, how, message) for test in added}
    if absent and edits_tests:
        return found | {module: _failure(module, "import", case.message) for module, case in unloadable.items()}
    return found


def _without_names(baseline: Baseline, runs: Sequence[CommandRun]) -> Tested | None:
    """Judges by exit code alone. A check that has been flaky shows nothing in this way."""
    if any(run.exit_code == 0 for run in runs) or baseline.known_flaky or baseline.suspected or baseline.flaky:
        return None
    return {"how": _kind(runs[0]), "tests": [], "count": 0}


def _kind(run: CommandRun) -> FailureKind:
    if runner_output.NOT_BUILT.search(run.output) or runner_output.MISSING_NAME.search(run.output):
        return "import"
    return "assertion" if runner_output.ASSERTION.search(run.output) else "unknown"


def _failure(test: str, how: FailureKind, message: str) -> FailureWithoutChange:
    return {"id": test, "how": how, "message": message}
