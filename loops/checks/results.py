"""The records of checks and protected changes, as an iteration stores them and its receipt gives them."""

from typing import Literal, NotRequired

# Pydantic, which describes these types in the API's document, refuses `typing.TypedDict` before Python 3.12.
from typing_extensions import TypedDict

from loops.definitions.schema import Check

CheckStatus = Literal["passed", "flaky", "failed", "unsteady", "error", "not_run"]
CaseGroup = Literal["new", "already_failing", "fixed", "missing", "skipped", "added"]
# The keys of a check's entry that hold a boolean, and that are absent where they do not apply.
CheckFlag = Literal["needs_protected_changes", "went_green", "on_reused_setup", "timed_out", "unlisted_tests"]

PASSING: tuple[CheckStatus, ...] = ("passed", "flaky")


class CaseEntry(TypedDict):
    """One test of a JUnit report."""

    id: str
    message: str


class CaseGroups(TypedDict):
    """A report's tests, grouped by how they differ from the base. A group may be cut short, but its count is whole."""

    counts: dict[str, int]
    new: list[CaseEntry]
    already_failing: list[CaseEntry]
    fixed: list[CaseEntry]
    missing: list[CaseEntry]
    skipped: list[CaseEntry]
    added: list[CaseEntry]


class RunEntry(TypedDict):
    """One run of a check. Its `variant` is `base`, `artifact` or `protected`."""

    variant: str
    attempt: int
    tree: str
    status: CheckStatus
    exit_code: int | None
    output_digest: str


class CheckEntry(TypedDict):
    """What one check found. It has either a `command`, or a `reviewer` and `criteria`."""

    name: str
    status: CheckStatus
    hidden: bool
    command: NotRequired[str]
    reviewer: NotRequired[str]
    criteria: NotRequired[str]

    # A check that did not run lacks all further keys.
    base: NotRequired[CheckStatus | None]
    as_committed: NotRequired[CheckStatus]
    protected: NotRequired[CheckStatus | None]
    needs_protected_changes: NotRequired[bool]
    went_green: NotRequired[bool]
    decided_by: NotRequired[str]
    detail: NotRequired[str]
    exit_code: NotRequired[int | None]
    tests: NotRequired[CaseGroups | None]
    fingerprint: NotRequired[str | None]
    on_reused_setup: NotRequired[bool]
    sandbox: NotRequired[str]
    seconds: NotRequired[float]
    runs: NotRequired[list[RunEntry]]

    # Only a command can have these keys.
    flaky_tests: NotRequired[list[str]]
    timed_out: NotRequired[bool]
    base_confirmed_by: NotRequired[str | None]
    unlisted_tests: NotRequired[bool]
    shortened_data: NotRequired[list[str]]

    # The id of the reviewer's run.
    execution: NotRequired[str]


class ProtectedChange(TypedDict):
    """A change to a protected path. `put_back` says whether the protected pass ran without it."""

    path: str
    change: str
    why: str
    flagged: bool
    put_back: bool


def not_run(check: Check) -> CheckEntry:
    """Returns the entry for a check that did not run."""
    entry: CheckEntry = {"name": check.name, "status": "not_run", "hidden": check.hidden}
    if check.script:
        return {**entry, "command": check.script}
    return {**entry, "reviewer": check.reviewer, "criteria": check.criteria}


def is_command(check: CheckEntry) -> bool:
    return "command" in check


def is_review(check: CheckEntry) -> bool:
    return "reviewer" in check


def has_flag(check: CheckEntry, flag: CheckFlag) -> bool:
    """Whether the entry has this key, and its value is true.

    Use this in place of `check.get`, to which mypy lets any misspelt key pass.
    """
    return flag in check and check[flag]
