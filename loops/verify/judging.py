"""Whether one run of a command check passed, given how it went at the base."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from loops.definitions.schema import Check
from loops.junit import Case
from loops.verify import fingerprints
from loops.verify.inventory import Inventory, compare

# The shell's answers for a program that it cannot execute, or cannot find.
NO_PROGRAM = (126, 127)


@dataclass(frozen=True)
class Run:
    exit_code: int | None
    # A sentence on how it ended.
    ending: str = ""
    output: str = ""
    could_not_run: bool = False
    # None without a report. If one was due, `report_fault` says why there is none.
    cases: Mapping[str, Case] | None = None
    report_fault: str = ""


@dataclass(frozen=True)
class Judgement:
    status: str
    detail: str
    tests: Inventory | None = None
    # What tells this failure from another.
    fingerprint: str = ""
    # It passed only because its failures were there at the base.
    tolerated: bool = False


def judge(check: Check, run: Run, base: Run | None, *, strict: bool) -> Judgement:
    """`base` is None for the base itself. With `strict`, a test that no longer runs has failed."""
    if run.could_not_run and (base is None or base.could_not_run):
        return Judgement("error", run.ending)
    by_output = fingerprints.of_output(run.output, run.exit_code)
    # From here on, a check that cannot run was broken by the agent's change.
    if run.could_not_run or run.exit_code is None:
        return Judgement("failed", run.ending, fingerprint=by_output)
    if run.report_fault:
        return Judgement("failed", f"{run.ending} {run.report_fault}", fingerprint=by_output)
    may_tolerate = check.tolerate_existing and base is not None and run.exit_code in (0, base.exit_code)
    if run.cases is not None:
        return _by_report(run, base, by_output, strict=strict, may_tolerate=may_tolerate)
    if run.exit_code == 0:
        return Judgement("passed", run.ending)
    if may_tolerate and base and fingerprints.says_nothing_new(run.output, base.output):
        return Judgement("passed", f"{run.ending} It says nothing that it did not say at the base.", tolerated=True)
    return Judgement("failed", run.ending, fingerprint=by_output)


def _by_report(run: Run, base: Run | None, by_output: str, *, strict: bool, may_tolerate: bool) -> Judgement:
    cases, at_base = run.cases or {}, (base and base.cases) or {}
    tests = compare(at_base, cases, is_selection=bool(re.search(r"\d deselected\b", run.output)))
    trouble = tests.trouble(strict=strict) if base else ""
    detail = f"{trouble}. {run.ending}" if trouble else run.ending
    any_ran = any(case.status in ("passed", "failed") for case in cases.values())
    tolerated = may_tolerate and any_ran and bool(tests.already_failing)
    failing = [*tests.new, *([] if tolerated else tests.already_failing), *(tests.lost if strict else [])]
    if failing:
        return Judgement("failed", detail, tests, fingerprints.of_tests(failing))
    if not any_ran and any(case.status != "skipped" for case in at_base.values()):
        return Judgement("failed", f"{run.ending} No test ran.", tests, by_output)
    if run.exit_code and not tolerated:
        return Judgement("failed", f"{run.ending} Its report has no failing test.", tests, by_output)
    return Judgement("passed", detail, tests, tolerated=tolerated)
