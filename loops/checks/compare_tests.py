"""Compares a report's tests with those at the base."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from loops.checks.junit import Case
from loops.text import plural

FAILING, RAN = ("failed", "unloadable"), ("passed", "flaky", "failed")
ABSENT = "absent"
# The names of files that exist to hold tests, as pytest and JavaScript's runners report them. Any other file may
# rightly have no tests.
PYTHON_TESTS = re.compile(r"([^/:\s]+\.)?(test_(?!(helper|util)s?$|support$)\w+|\w+_test)")
SCRIPT_TESTS = re.compile(r"[^:]+[-_.](test|spec)\.[cm]?[jt]sx?")


@dataclass(frozen=True)
class TestComparison:
    """A report's tests, grouped by how they differ from the base. Each group maps a test's id to its message."""

    counts: dict[str, int]
    # Failing now, and not at the base.
    new: dict[str, str]
    already_failing: dict[str, str]
    fixed: dict[str, str]
    # These ran at the base, or could not be loaded there, and no longer run.
    missing: dict[str, str]
    skipped: dict[str, str]
    added: dict[str, str]

    @property
    def lost(self) -> dict[str, str]:
        return self.missing | self.skipped

    def summary(self, most: int) -> dict[str, Any]:
        """Returns the size of each group, and its first `most` tests in order of id."""
        groups = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "counts"}
        return {
            "counts": self.counts | {name: len(tests) for name, tests in groups.items()},
            **{
                name: [{"id": test, "message": tests[test]} for test in sorted(tests)[:most]]
                for name, tests in groups.items()
            },
        }

    def trouble(self, *, strict: bool) -> str:
        """Describes what is wrong, such as "2 tests newly failing, 1 test missing". Lost tests count if `strict`."""
        groups = {"newly failing": self.new, "still failing": self.already_failing}
        if strict:
            groups |= {"missing": self.missing, "skipped": self.skipped}
        return ", ".join(f"{plural(len(tests), 'test')} {label}" for label, tests in groups.items() if tests)


def compare(base: Mapping[str, Case], now: Mapping[str, Case], *, is_selection: bool = False) -> TestComparison:
    """Groups the tests by their status at the base and now.

    `is_selection` says that the runner deselected some tests. A module that loads again but shows no tests then does
    not count as missing.
    """
    # Node reports a suite that throws as one failed test. Once the suite loads, that name is the prefix of its tests'
    # ids, so the base's entry is treated as an unloadable module.
    suites = {test[: found.start()] for test in now for found in re.finditer("::", test)} - now.keys()
    base = {
        test: Case("unloadable") if test in suites and case.status == "failed" else case for test, case in base.items()
    }

    def tests(statuses_at_base: tuple[str, ...], statuses_now: tuple[str, ...]) -> dict[str, str]:
        """Returns the tests whose status at the base and status now are among those given, with their messages."""
        return {
            test: now[test].message if test in now else ""
            for test in {**base, **now}
            if (base[test].status if test in base else ABSENT) in statuses_at_base
            and (now[test].status if test in now else ABSENT) in statuses_now
        }

    tally = Counter(case.status for case in now.values())
    unloaded = tests(("unloadable",), (ABSENT,))
    vanished = {} if is_selection else dict.fromkeys(_without_tests(unloaded, now), "")
    added = tests((ABSENT,), ("passed", "flaky"))
    appeared = now.keys() - base.keys()
    return TestComparison(
        counts={
            "passed": tally["passed"] + tally["flaky"],
            "failed": tally["failed"] + tally["unloadable"],
            "total": len(now),
        },
        new=tests((ABSENT, "passed", "flaky", "skipped"), FAILING),
        already_failing=tests(FAILING, FAILING),
        # A module that loads again has no entry of its own, but its tests appear.
        fixed=tests(FAILING, ("passed",)) | {module: "" for module in unloaded if added and module not in vanished},
        missing=tests(RAN, (ABSENT,)) | vanished,
        skipped=tests((*RAN, "unloadable"), ("skipped",)) | _never_run(unloaded, appeared, now),
        added=added,
    )


def _without_tests(modules: Collection[str], now: Mapping[str, Case]) -> list[str]:
    """Returns the test modules that load again but have no tests. This works only where ids name their module."""
    holders = {test[: found.start()] for test in (now if modules else ()) for found in re.finditer(r"::|\.", test)}
    names_files = any(SCRIPT_TESTS.fullmatch(test.partition("::")[0]) for test in now if "::" in test)
    return [
        module
        for module in modules
        if module not in holders
        and (PYTHON_TESTS.fullmatch(module) or (names_files and SCRIPT_TESTS.fullmatch(module)))
    ]


def _never_run(modules: Collection[str], appeared: Collection[str], now: Mapping[str, Case]) -> dict[str, str]:
    """Returns the tests of those modules that load again but skip all of their tests."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for test in appeared if modules else ():
        prefixes = (test[: found.start()] for found in re.finditer(r"::|\.", test))
        groups[next((prefix for prefix in prefixes if prefix in modules), "")].append(test)
    # Where ids do not name their module, as with Node 20, the tests that appeared are taken together.
    if all(module in groups for module in modules):
        groups.pop("", None)
    skipped = (group for group in groups.values() if all(now[test].status == "skipped" for test in group))
    return {test: now[test].message for group in skipped for test in group}
