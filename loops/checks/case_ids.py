"""Gives steady ids to test cases whose own ids change from run to run, such as those that hold the current time."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

from loops.checks.junit import Case

# Cases are numbered in this order, so that equal results get equal numbers whatever the report's order.
STATUS_ORDER = ("unloadable", "failed", "flaky", "passed", "skipped")
# The number of parents that `_parents_of` returns.
LEVELS = 5


@dataclass(frozen=True)
class CaseIds:
    """What the base's reports show about which test ids change between runs."""

    # Each test or suite that has cases with changing ids, with the ids under it that stay the same.
    parents: Mapping[str, frozenset[str]]

    @classmethod
    def learn(cls, reports: Sequence[Collection[str]]) -> Self:
        """Finds the ids that change, by comparing several reports of the same tree."""
        everywhere = {test for test in reports[0] if all(test in report for report in reports)} if reports else set()
        changing = [set(report) - everywhere for report in reports]
        parents: dict[str, frozenset[str]] = {}
        # The narrowest parent that explains a difference is taken.
        for level in range(LEVELS):
            groups = [_by_parent(ids, level) for ids in changing]
            for parent in {parent for group in groups for parent in group}:
                lists = [group[parent] for group in groups if parent in group]
                # A run that only has fewer cases, as after a crash, has changed no id.
                if any(one - other and other - one for one, other in combinations(lists, 2)):
                    parents[parent] = frozenset(set.intersection(*lists))
                    changing = [ids - set.union(*lists) for ids in changing]
        steady = {parent: set(ids) for parent, ids in parents.items()}
        if parents:
            for test in everywhere:
                for parent in steady.keys() & _parents_of(test):
                    steady[parent].add(test)
        return cls({parent: frozenset(ids) for parent, ids in steady.items()})

    def apply(self, cases: Mapping[str, Case]) -> Mapping[str, Case]:
        """Returns the cases with each changing id replaced by its parent and a number, as in `test_x[case 1]`."""
        if not self.parents:
            return cases
        result: dict[str, Case] = {}
        numbered: defaultdict[str, list[Case]] = defaultdict(list)
        for test, case in cases.items():
            parent = next((each for each in _parents_of(test) if each in self.parents), None)
            if parent is None or test in self.parents[parent]:
                result[test] = case
            else:
                numbered[parent].append(case)
        for parent, group in numbered.items():
            for number, case in enumerate(sorted(group, key=lambda case: STATUS_ORDER.index(case.status)), 1):
                result[f"{parent}[case {number}]"] = case
        return result


def parent_of(test: str) -> str:
    """Returns the parametrised test that a case belongs to, or its own id if it has no parameters."""
    file, separator, name = test.rpartition("::")
    return file + separator + re.split(r"[\[/(]| #?\d+$", name, maxsplit=1)[0]


def _by_parent(ids: Collection[str], level: int) -> dict[str, set[str]]:
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for test in ids:
        groups[_parents_of(test)[level]].add(test)
    return groups


def _parents_of(test: str) -> tuple[str, ...]:
    """Returns the groups that a case belongs to, narrowest first.

    They are its parametrised test, its suite, its file or class, that name with its numbers masked, and "" for the
    whole report.
    """
    file, separator, rest = test.partition("::")
    if not separator:
        file, rest = "", test
    name = re.split(r"[\[/]", rest, maxsplit=1)[0]
    suite = re.sub(r"(^|::| > )(?!.*(::| > )).*", "", name)
    in_suite = f"{file}{separator}{suite}" if suite else file
    return in_suite if name == rest else f"{file}{separator}{name}", in_suite, file, re.sub(r"\d+", "#", file), ""
