"""Decides whether entries with one id are attempts at one test, or different tests that share a name.

Entries that cannot be shown to be attempts stay apart, so that no pass hides another test's failure.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from loops.checks.junit.cases import Case
from loops.checks.junit.entries import ReportEntry, Runner, Suite
from loops.checks.junit.runners import JVM_STAND_IN, is_javascript

FAILING = ("failed", "unloadable")
# JUnit 4 names a test `adds`, and JUnit 5 `adds()`. A display name such as `[1] 2` may well be used twice in a class.
METHOD = re.compile(r"[\w$]+|[^\[].*\(\)|[\w$]+\([\w$., \[\]]+\)")


@dataclass(eq=False)
class Result:
    """One entry of a report, with the id and the case that it stands for."""

    id: str
    case: Case
    entry: ReportEntry
    suite: Suite
    report: str

    @property
    def is_failure(self) -> bool:
        return self.case.status in FAILING

    @property
    def has_passed(self) -> bool:
        return self.case.status in ("passed", "flaky")

    @property
    def is_method(self) -> bool:
        """True for a method in a report with a suite for each class, as Gradle writes. Its name is unique there."""
        return self.suite.name == self.entry.classname != "" and bool(METHOD.fullmatch(self.entry.name))

    @property
    def owner(self) -> tuple[str, str]:
        """The report and the class that the entry belongs to."""
        return self.report, self.entry.classname


def merge(results: list[Result], exit_code: int | None) -> dict[str, Case]:
    """Returns a case for each test, in the reports' order. A second test with the same id ends in ` #2`."""
    groups = _group(results)
    run = _RetryEvidence(groups, exit_code)
    found = {first: case for group in groups for first, case in run.tests_in(group)}
    _fail_go_parents(found)
    _drop_recovered_stand_ins(found)
    tests: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for result in filter(found.__contains__, results):
        unique = result.id
        while unique in tests:
            repeats[result.id] += 1
            unique = f"{result.id} #{repeats[result.id] + 1}"
        tests[unique] = found[result]
    return tests


def _group(results: list[Result]) -> list[list[Result]]:
    """Groups the entries that could be one test. Reports in different folders belong to different modules."""
    groups: defaultdict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        entry = result.entry
        if result.case.status == "unloadable":
            groups[result.id,].append(result)
        else:
            groups[result.id, entry.raw_name, entry.file, entry.line, posixpath.dirname(result.report)].append(result)
    return list(groups.values())


class _RetryEvidence:
    """What the exit code and the reports as a whole say about retries."""

    def __init__(self, groups: list[list[Result]], exit_code: int | None) -> None:
        self.exit_code = exit_code
        lasting = [group for group in groups if group[-1].is_failure]
        # A test that never passed accounts for an exit code other than 0.
        self.is_exit_explained = exit_code == 0 or (exit_code is not None and bool(lasting))
        # A runner that retries whatever fails lists each lasting failure more than once.
        self.retries_failures = all(len(group) > 1 for group in lasting)
        repeated = [result for group in groups for result in group[:-1]]
        # A report that lists a test again after a pass repeats names for another reason than a retry.
        self.reports_with_namesakes = {result.report for result in repeated if not result.is_failure}
        self.retried_classes = {result.owner for result in repeated if result.is_failure and result.is_method}

    def tests_in(self, group: list[Result]) -> Iterator[tuple[Result, Case]]:
        """Yields the first entry and the case of each test in the group."""
        attempts = [group[0]]
        ends_in_pass = group[-1].has_passed
        for result in group[1:]:
            if self._is_same_test(attempts[-1], result, ends_in_pass=ends_in_pass):
                attempts.append(result)
            else:
                yield attempts[0], self._case(attempts)
                attempts = [result]
        yield attempts[0], self._case(attempts)

    def _is_same_test(self, earlier: Result, later: Result, *, ends_in_pass: bool) -> bool:
        # Jest repeats a file that did not load.
        if later.case.status == "unloadable":
            return True
        # These runners allow a name twice, and list only a test's last attempt.
        if is_javascript(later.entry, later.suite):
            return False
        is_recovery = earlier.is_failure and ends_in_pass
        if is_recovery and self.exit_code == 0:
            return True
        if earlier.report != later.report:
            return False
        # pytest and Go keep names unique. pytest also lists a test again for an error in its teardown.
        if later.suite.runner in (Runner.PYTEST, Runner.GO) or later.entry.message.startswith("failed on teardown"):
            return True
        if not self.is_exit_explained:
            return False
        if later.is_method:
            # TestNG lists a failed attempt as skipped, and Gradle can retry a whole class for one failure in it.
            is_testng_retry = earlier.case.status == "skipped" and later.case.status != "skipped"
            return is_testng_retry or later.owner in self.retried_classes
        if later.report in self.reports_with_namesakes or not self.retries_failures:
            return False
        return is_recovery or (earlier.is_failure and earlier.case == later.case)

    def _case(self, attempts: list[Result]) -> Case:
        last = attempts[-1]
        if failure := next((attempt.case for attempt in attempts if attempt.is_failure), None):
            # A Go package and its external test package can each have a test of one name.
            is_retry = self.exit_code == 0 or self.retries_failures or last.suite.runner is not Runner.GO
            is_flaky = last.has_passed and self.is_exit_explained and is_retry
            return Case("flaky", failure.message) if is_flaky else failure
        if len(attempts) > 1 and last.has_passed and _hides_failed_attempts(attempts):
            return Case("flaky")
        return last.case


def _hides_failed_attempts(attempts: list[Result]) -> bool:
    """Whether the runner listed a failed attempt among these as passed or skipped."""
    suite = attempts[0].suite
    if suite.runner is Runner.PYTEST:
        # pytest's retry plugins list a failed attempt as if it had passed, but leave it out of the suite's count.
        return suite.declared != str(suite.listed)
    return attempts[0].case.status == "skipped"


def _fail_go_parents(found: dict[Result, Case]) -> None:
    """Marks a flaky Go test as failed if one of its subtests failed.

    The parent is listed as passed each time that a rerun of one subtest passes, even if another never does.
    """
    parents = {
        result.id[: slash.start()]
        for result, case in found.items()
        if case.status == "failed" and result.suite.runner is Runner.GO
        for slash in re.finditer("/", result.id)
    }
    for result, case in found.items():
        if case.status == "flaky" and result.id in parents:
            found[result] = Case("failed", case.message)


def _drop_recovered_stand_ins(found: dict[Result, Case]) -> None:
    """Removes the stand-ins of a class that failed as a whole and passed on a retry, and marks its tests flaky.

    Gradle lists the class's stand-in again as passed. Neither entry is a test.
    """
    stand_ins = {(each.owner, each.entry.name): each for each in found if each.case.status == "unloadable"}
    recovered = {}
    for result, case in list(found.items()):
        is_passed_stand_in = case.status == "passed" and JVM_STAND_IN.fullmatch(result.entry.name)
        if is_passed_stand_in and (failure := stand_ins.pop((result.owner, result.entry.name), None)):
            recovered[result.owner] = found.pop(failure).message
            del found[result]
    for result, case in found.items():
        if case.status == "passed" and result.owner in recovered:
            found[result] = Case("flaky", recovered[result.owner])
