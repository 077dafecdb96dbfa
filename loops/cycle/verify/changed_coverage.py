"""Adds the coverage of the changed lines to the entries of the checks that name a coverage report."""

from loops.checks import coverage
from loops.checks.results import CheckEntry
from loops.cycle.verify.measure import Measurement
from loops.git.compare import compared
from loops.installation import secrets
from loops.text import clip

LONGEST_FAULT = 500
NOT_STARTED = coverage.Coverage(fault="The check did not start, so it wrote no coverage report.")


def mark(checks: list[CheckEntry], measurement: Measurement) -> list[CheckEntry]:
    """Returns the entries with `coverage`, which comes from each check's deciding run on the artifact as committed."""
    measuring = [check for check in measurement.definition.commands if check.coverage]
    if not measuring or not measurement.targets or measurement.base_faults or measurement.targets[0].report:
        return checks
    target, found = measurement.targets[0], {}
    with compared(measurement.runner.mirror, target.work) as trees:
        added = trees.added_lines()
        for check in measuring:
            trial = measurement.trial(check, target)
            measured = coverage.measure(trial.runs[trial.deciding].coverage or NOT_STARTED, trees, added)
            # A fault may quote the report, which the agent's code wrote.
            measured["fault"] = clip(secrets.redactor(measurement.definition)(measured["fault"]), LONGEST_FAULT)
            found[check.name] = measured
    return [{**check, "coverage": found[check["name"]]} if check["name"] in found else check for check in checks]
