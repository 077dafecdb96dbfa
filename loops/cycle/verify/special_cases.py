"""Adds to each check's entry the new code that seems to be written to satisfy its red tests."""

from loops.checks.results import PASSING, CheckEntry
from loops.checks.special_cases.search import RedTests, Search
from loops.cycle.verify.measure import Measurement
from loops.definitions.schema import Check
from loops.git.commits import CommitBundle
from loops.git.compare import compared
from loops.installation import secrets

# In characters. Only this much of the red tests' ids, or of a check's output, is searched for the names of tests.
MAX_RED_TEXT = 256 * 1024


def mark(entries: list[CheckEntry], measurement: Measurement, work: CommitBundle) -> list[CheckEntry]:
    """Returns the entries, with `special_cases` in those that have any. Work that fails a command is not searched."""
    checks = {check.name: check for check in measurement.definition.commands}
    commands = [entry for entry in entries if entry["name"] in checks]
    if not measurement.variants.changes_code or any(entry.get("as_committed") not in PASSING for entry in commands):
        return entries
    red = {entry["name"]: _red_tests(measurement, checks[entry["name"]], entry) for entry in commands}
    with compared(measurement.runner.mirror, work) as trees:
        search = Search(trees)
        found = {name: search.branches_for(tests, is_hidden=checks[name].hidden) for name, tests in red.items()}
    # An equality belongs to no test, so it is listed once: under a check that had red tests, if there is one.
    if red:
        found[max(red, key=lambda name: bool(red[name]))] += search.equalities
    for findings in found.values():
        for finding in findings:
            finding["why"] = secrets.redact(finding["why"])
    return [{**entry, "special_cases": cases} if (cases := found.get(entry["name"])) else entry for entry in entries]


def _red_tests(measurement: Measurement, check: Check, entry: CheckEntry) -> RedTests:
    """Returns the tests that pass on the work, and that did not at the base or do not on the base's code."""
    baseline, tested = measurement.baselines[check.name], entry.get("tested")
    red = [test["id"] for test in tested["tests"]] if tested else []
    has_unnamed = bool(tested and (not red or tested["count"] > len(red)))
    if baseline.has_passed:
        return RedTests("\n".join(red), has_own=has_unnamed)
    trial = measurement.trial(check, measurement.targets[0])
    cases = baseline.with_steady_ids(trial.runs[trial.deciding]).cases
    if cases is None:
        red += [run.output for run in baseline.runs[-1:]]
    else:
        # A test that the base did not list may have been in a file that did not load.
        green = {test for test, case in (baseline.cases or {}).items() if case.status == "passed"}
        red += [test for test, case in cases.items() if case.status == "passed" and test not in green]
    return RedTests("\n".join(red)[-MAX_RED_TEXT:], has_own=has_unnamed or cases is None)
