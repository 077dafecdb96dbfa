"""Finds the checks that run no test at a goal's base, which is usually the fault of the environment."""

import re
from typing import NamedTuple

from django.db.models import QuerySet

from loops.checks.baseline import Baseline
from loops.checks.results import PASSING
from loops.cycle.verify import result_rows
from loops.models import CheckResult, Goal

# Matches a line of output that says what is missing or what was raised.
CAUSE = re.compile(r"(Error|Exception): |[Nn]ot found|Cannot find|No such file|No module named")


class BaseFault(NamedTuple):
    check: str
    # How its latest run at the base ended, and what that run printed.
    detail: str
    output: str
    # True if the check has since passed on the goal's work, so that the environment can run it.
    passes_on_the_work: bool

    @property
    def cause(self) -> str:
        """The first line of the output that names a cause, or "". A runner's closing lines often name none."""
        return next(filter(CAUSE.search, self.output.splitlines()), "").removeprefix("E  ").strip()


def results_at_base(goal: Goal) -> QuerySet[CheckResult]:
    # If the query named the commit, SQLite would go through the results of every goal that has the same base.
    own = CheckResult.objects.filter(iteration__goal=goal, variant=CheckResult.Variant.BASE).values_list("pk", "commit")
    return CheckResult.objects.filter(pk__in=[pk for pk, commit in own if commit == goal.base])


def find_base_faults(goal: Goal) -> list[BaseFault]:
    """Returns the checks of an open goal that ran no test in the latest iteration that tried them at the base."""
    if goal.state in Goal.ENDED:
        return []
    at_base = results_at_base(goal)
    latest = {row["name"]: row for row in at_base.values("name", "status", "iteration", "tests__counts__passed")}
    faults = []
    for name, last in latest.items():
        # Pages ask on every poll, so a base whose tests ran is not loaded.
        if last["status"] in PASSING or last["tests__counts__passed"]:
            continue
        rows = list(at_base.filter(name=name, iteration=last["iteration"]))
        check = next(check for check in rows[0].iteration.definition.commands if check.name == name)
        if Baseline(check, [result_rows.from_row(check, row) for row in rows]).runs_no_test:
            faults.append(BaseFault(name, rows[-1].detail, rows[-1].output, _passes_on_the_work(goal, name)))
    return faults


def _passes_on_the_work(goal: Goal, name: str) -> bool:
    results = CheckResult.objects.filter(iteration__goal=goal, variant=CheckResult.Variant.ARTIFACT, name=name)
    return results.values_list("status", flat=True).last() in PASSING
