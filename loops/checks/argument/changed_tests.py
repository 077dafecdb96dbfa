"""Matches the tests that a report names with those that a change adds or edits, and says what an edit amounts to."""

import posixpath
from collections.abc import Sequence
from typing import Literal, NamedTuple

from loops.checks.argument.points import Citation
from loops.checks.case_ids import parent_of
from loops.checks.results import (
    PASSING,
    CheckEntry,
    EditedTest,
    FailureWithoutChange,
    ProtectedChange,
    changes_behaviour,
    has_flag,
)

# `changed`: its new form fails on the base's code. `weakened`: its old form fails on the work, and its new form does
# not fail on the base's code. `edited`: the runs show neither.
EditKind = Literal["weakened", "removed", "changed", "edited"]
EDIT_REMARKS: dict[EditKind, str] = {
    "weakened": "its new form also passes without the change, so it may only have been weakened",
    "removed": "removed",
    "changed": "its new form fails without the change",
    "edited": "edited",
}


class Edit(NamedTuple):
    path: str
    test: EditedTest
    kind: EditKind

    @property
    def citation(self) -> Citation:
        return Citation(self.test["name"], EDIT_REMARKS[self.kind], path=self.path, line=self.test["line"])


def edits(checks: Sequence[CheckEntry], protected: Sequence[ProtectedChange]) -> list[Edit]:
    """Returns the existing tests that the change alters, the most doubtful first."""
    if not any("edited_tests" in change for change in protected):
        return []
    failing = {place for test in failures_without_change(checks) for place in _places(test["id"], protected)}
    broken = {test for check in checks if names_every_failure(check) for test in _broken(check)}
    unproven = {place for test in broken for place in _places(test, protected)}

    def kind(test: EditedTest, path: str) -> EditKind:
        if not test["line"]:
            return "removed"
        if (path, test["line"]) in failing:
            return "changed"
        return "weakened" if (path, test["line"]) in unproven else "edited"

    found = [
        Edit(change["path"], test, kind(test, change["path"]))
        for change in protected
        for test in change.get("edited_tests", [])
    ]
    return sorted(found, key=lambda edit: list(EDIT_REMARKS).index(edit.kind))


def is_new_behaviour(checks: Sequence[CheckEntry], protected: Sequence[ProtectedChange]) -> bool:
    """Whether the work is a change of behaviour or a rename.

    It is not if every test that it breaks was only weakened, whatever other tests it adds. Such a test is still there,
    and passes on the base's code too. Without a report, that cannot be seen.
    """
    if not changes_behaviour(checks):
        return False
    breaking = [check for check in checks if _broken(check)]
    if not breaking or not all(map(names_every_failure, breaking)):
        return True
    failing = {parent_of(failure["id"]) for failure in failures_without_change(checks)}
    replaced = [edit.test["name"] for edit in edits(checks, protected) if edit.kind in ("changed", "removed")]
    return any(
        parent_of(test) in failing or any(_is_named(_spellings(test), name) for name in replaced)
        for check in breaking
        for test in _broken(check)
    )


def failures_without_change(checks: Sequence[CheckEntry]) -> list[FailureWithoutChange]:
    """Returns the named tests that fail on the base's code. One that several checks run is listed once."""
    found = {test["id"]: test for check in checks if (tested := check.get("tested")) for test in tested["tests"]}
    return list(found.values())


def names_every_failure(check: CheckEntry) -> bool:
    """Whether the check ran on the base's code, and the entry names every test that failed there."""
    if tested := check.get("tested"):
        return 0 < tested["count"] == len(tested["tests"])
    return check.get("old_code") in PASSING


def cite(test: str, protected: Sequence[ProtectedChange], remark: str = "", output: str = "") -> Citation:
    """Cites a test by its id in a report, with its place in the change if exactly one fits."""
    places = _places(test, protected)
    path, line = places[0] if len(places) == 1 else ("", 0)
    return Citation(test, remark, output, path, line)


def _places(test: str, protected: Sequence[ProtectedChange]) -> list[tuple[str, int]]:
    """Returns the files and lines of the changed tests that have this id's name. Files that the id names win."""
    spellings = _spellings(test)
    places = [
        (change["path"], each["line"])
        for change in protected
        for group in (change.get("added_tests", []), change.get("edited_tests", []))
        for each in group
        if each["line"] and _is_named(spellings, each["name"])
    ]
    in_named_file = [(path, line) for path, line in places if _stem(path) in test]
    return list(dict.fromkeys(in_named_file or places))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _is_named(spellings: tuple[str, str], name: str) -> bool:
    """Whether a report's id is that of a test with this name in the source, or of one of its cases."""
    ending = _spaced(name)
    return spellings[0].endswith(ending) or spellings[1].endswith(ending)


def _spellings(test: str) -> tuple[str, str]:
    return _spaced(test), _spaced(parent_of(test))


def _spaced(name: str) -> str:
    """Turns separators into spaces, since runners and parsers join a suite and its test in different ways."""
    return " " + name.replace("::", " ").replace(" > ", " ").replace(".", " ")


def _broken(check: CheckEntry) -> list[str]:
    """Returns the tests that passed at the base, and whose old forms fail on the work."""
    tests = check.get("tests")
    if not (tests and has_flag(check, "needs_protected_changes") and check.get("decided_by") == "protected"):
        return []
    return [test["id"] for test in tests["new"]]
