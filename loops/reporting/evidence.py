"""What an iteration's receipt says, with the output and the diff behind it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from loops.checks.results import ProtectedChange, has_flag
from loops.cycle.settle.receipt_types import IterationReceipt
from loops.cycle.verify import records
from loops.cycle.verify.variants import MAX_CHANGES
from loops.models import Iteration
from loops.reporting import check_results
from loops.reporting.diffs import markdown, sources
from loops.reporting.diffs.sections import Diff, build_diff
from loops.reporting.diffs.since import Since, find_changes_since
from loops.text import listed
from receipts import chain
from receipts.models import Receipt

LEVELS = {
    "fixed": "The strongest evidence: a check that failed at the base passes on this commit.",
    "tested": "Tests that the agent wrote fail without the change, and pass with it.",
    "reviewed": "No check went from failing to passing, but a reviewer passed the change.",
    "no_regression": "The checks show that nothing broke, not that the goal was met.",
    "unverified": "This work has not passed all of its checks.",
}
OF_A_REPORT = LEVELS | {
    "fixed": "A check that fails without a report passes with this one.",
    "reviewed": "No check went from failing to passing, but a reviewer passed the report.",
    "no_regression": "The checks pass without a report too, so they show nothing about this one.",
}


class Flag(NamedTuple):
    name: str
    title: str
    advice: str


@dataclass(frozen=True)
class Evidence:
    receipt: Receipt
    # Why the receipt cannot be relied on, if it cannot.
    fault: str | None
    checks: list[check_results.ShownCheck]
    diff: Diff | None
    report: markdown.RenderedReport | None
    since: Since | None

    @property
    def _body(self) -> IterationReceipt:
        return cast(IterationReceipt, self.receipt.body)

    @property
    def level(self) -> str:
        return self._body["evidence"] or "unverified"

    @property
    def meaning(self) -> str:
        return (OF_A_REPORT if self.report else LEVELS)[self.level]

    @property
    def flags(self) -> list[Flag]:
        return [Flag(name, *self._explain(name)) for name in self._body["flags"]]

    @property
    def protected(self) -> list[dict[str, Any]]:
        """The changes behind the flag, each with its file in the diff. A new test counts if a check needs it."""
        files = {path: each.file for each in (self.diff.shown if self.diff else []) for path in each.file.paths}
        return [{**each, "file": files.get(each["path"])} for each in _flagged(self._body)]

    @property
    def may_have_more_protected(self) -> bool:
        return len(_flagged(self._body)) >= MAX_CHANGES

    def _explain(self, flag: str) -> tuple[str, str]:
        match flag:
            case "protected_paths":
                return (
                    "Protected files changed",
                    "These files decide what the checks measure. Read these changes first.",
                )
            case "flaky":
                names = listed([f"`{each.entry['name']}`" for each in self.checks if each.entry["status"] == "flaky"])
                return (
                    "A check is flaky",
                    f"{names} both failed and passed on the same files. Compare the results below.",
                )
            case "unlisted_tests":
                return (
                    "The base's tests are not all known",
                    "Make sure that the change removes no test and no test's data.",
                )
            case "abnormal_end":
                return "The run ended early", "The agent was blocked or cut short. Check whether its work is complete."
            case "no_regression":
                return "Nothing shows that the goal was met", "Compare the work with the goal yourself."
            case _:
                return flag, ""


def gather_evidence(iteration: Iteration) -> Evidence:
    """Collects the receipt, checks, diff and report of a settled iteration."""
    receipt = Receipt.objects.get(kind="iteration", subject=iteration.id)
    body = cast(IterationReceipt, receipt.body)
    entries, artifact = body["checks"], iteration.artifact
    outputs = records.outputs(iteration, entries)
    protected = {each["path"]: each["why"] for each in _flagged(body)}
    return Evidence(
        receipt,
        chain.fault(receipt),
        [check_results.describe_check(iteration, entry, outputs) for entry in entries],
        build_diff(sources.from_base(artifact), protected, iteration.origin.left_out) if artifact else None,
        markdown.report_for(artifact),
        find_changes_since(iteration, protected),
    )


def _flagged(body: IterationReceipt) -> list[ProtectedChange]:
    is_needed = any(has_flag(check, "needs_protected_changes") for check in body["checks"])
    return [each for each in body["protected"] if each["flagged"] or is_needed]
