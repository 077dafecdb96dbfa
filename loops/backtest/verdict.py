"""What a backtest found for one commit."""

from dataclasses import dataclass, field
from enum import StrEnum

from loops.checks.results import PASSING, CheckEntry, ProtectedChange
from loops.cycle.settle.decision import Action, EvidenceLevel
from loops.reasons import Reason


class Outcome(StrEnum):
    """What would have become of a goal whose agent handed in the commit."""

    VERIFIED = "verified"
    # It is verified, but with a flag, so it is never published unaided.
    FLAGGED = "flagged"
    # It is not verified, and a person decides.
    PERSON = "person"
    # The agent would be sent back to work.
    REFUSED = "refused"
    NOT_JUDGED = "not_judged"


@dataclass(frozen=True)
class RailBlock:
    name: str
    on_block: str
    detail: str


@dataclass(frozen=True)
class BaseProblem:
    """A check that failed at a commit's base before any test ran."""

    check: str
    detail: str
    output: str


@dataclass(frozen=True)
class Verdict:
    commit: str
    parent: str
    subject: str
    outcome: Outcome
    decision: Action
    reason: Reason
    seconds: float
    evidence: EvidenceLevel | None = None
    flags: list[str] = field(default_factory=list)
    # True if it changes source files that are not tests. None if no check ran on the commit.
    changes_code: bool | None = None
    # The entries that a receipt would have for the loop's commands and for the protected paths.
    checks: list[CheckEntry] = field(default_factory=list)
    protected: list[ProtectedChange] = field(default_factory=list)
    rails: list[RailBlock] = field(default_factory=list)
    base_problems: list[BaseProblem] = field(default_factory=list)
    # True if the run on the commit before it served as the first run at its base.
    shares_base_run: bool = False
    # What went wrong in git or on the machine, if that kept it from being judged.
    error: str = ""

    @property
    def passes_as_committed(self) -> bool:
        """Whether every command passes on the commit as it is, with its own tests."""
        return bool(self.checks) and all(check.get("as_committed") in PASSING for check in self.checks)

    @property
    def is_tested(self) -> bool:
        """Whether one of its own tests fails without it. That can be so whatever its outcome is."""
        return any(check.get("tested") for check in self.checks)
