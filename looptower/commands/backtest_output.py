"""The text and the JSON that `looptower backtest` prints."""

import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from loops.backtest import totals
from loops.backtest.explanations import explain
from loops.backtest.selection import Commit, LeftOut, Options, Selection
from loops.backtest.verdict import BaseProblem, Outcome, Verdict
from loops.definitions.schema import Definition
from loops.text import clip, plural

OUTPUT_LINES, SUBJECT_LENGTH = 25, 60
OUTCOMES = {
    Outcome.VERIFIED: "verified",
    Outcome.FLAGGED: "flagged",
    Outcome.PERSON: "to a person",
    Outcome.REFUSED: "refused",
    Outcome.NOT_JUDGED: "not judged",
}
TOTALS = {
    Outcome.VERIFIED: "Verified, with no flag",
    Outcome.FLAGGED: "Verified, but flagged",
    Outcome.PERSON: "Goes to a person",
    Outcome.REFUSED: "Refused",
    Outcome.NOT_JUDGED: "Could not be judged",
}
LEFT_OUT = {
    LeftOut.NO_PARENT: "with no parent (the first commit, or the oldest of a shallow clone)",
    LeftOut.EMPTY: "with no change",
    LeftOut.NO_SOURCE: "with no change to a source file",
    LeftOut.NO_TESTS: "without both tests and another change",
}


@dataclass(frozen=True)
class Report:
    definition: Definition
    options: Options
    selection: Selection
    verdicts: list[Verdict]
    is_interrupted: bool

    @property
    def advice(self) -> list[str]:
        return totals.advice(self.verdicts, self.definition, tests_first=self.options.tests_first)


def describe(verdict: Verdict) -> str:
    """Returns a line with the commit's outcome, and below it the reasons."""
    labels = [str(verdict.evidence)] if verdict.evidence not in (None, *verdict.flags) else []
    if verdict.flags:
        labels.append(f"flags: {', '.join(verdict.flags)}")
    line = f"{verdict.commit[:8]}  {OUTCOMES[verdict.outcome]:<11}  {clip(verdict.subject, SUBJECT_LENGTH)}"
    if labels:
        line += f"  [{'; '.join(labels)}]"
    return "\n".join([line, *(f"{'':10}{why}" for why in explain(verdict))])


def base_problem(commit: Commit, problem: BaseProblem, *, tests_first: bool) -> str:
    cause = "Its tests may need the change in order to load." if tests_first else "That is usually the environment."
    heading = f"No test can run in `{problem.check}` at the base of {commit.id[:8]}. {problem.detail} {cause}"
    last_lines = problem.output.rstrip().splitlines()[-OUTPUT_LINES:]
    return "\n".join([heading, *(textwrap.indent(clip(line, 400), "    ") for line in last_lines)])


def summary(report: Report) -> str:
    """Returns the totals, what was left out, and the advice."""
    done, chosen = len(report.verdicts), len(report.selection.candidates)
    if report.is_interrupted:
        lines = [f"\nInterrupted after {done} of {plural(chosen, 'commit')}." if chosen else "Interrupted."]
    elif done:
        lines = [f"\n{plural(done, 'commit')} in {sum(each.seconds for each in report.verdicts):.0f}s:"]
    else:
        lines = ["There is no commit to judge."]
    if done:
        for outcome, total in totals.totals(report.verdicts).items():
            parts = ", ".join(f"{count} {label}" for label, count in total.by.items())
            lines.append(f"  {TOTALS[outcome]:<23}{total.commits:>4}  {parts}".rstrip())
    lines += [
        f"Left out {plural(count, 'commit')} {LEFT_OUT[why]}." for why, count in report.selection.left_out.items()
    ]
    if advice := report.advice:
        lines += ["", "Advice:", *(f"- {line}" for line in advice)]
    return "\n".join(lines)


def as_json(report: Report) -> dict[str, Any]:
    return {
        "loop": report.definition.name,
        "options": asdict(report.options),
        "interrupted": report.is_interrupted,
        "not_applied": totals.not_applied(report.definition),
        "commits": [*map(_commit_as_json, report.verdicts)],
        "left_out": dict(report.selection.left_out),
        "totals": {outcome: asdict(total) for outcome, total in totals.totals(report.verdicts).items()},
        "advice": report.advice,
    }


def _commit_as_json(verdict: Verdict) -> dict[str, Any]:
    return asdict(verdict) | {
        "why": explain(verdict),
        "as_committed": verdict.passes_as_committed,
        "tested": verdict.is_tested,
        "special_cases": [case for check in verdict.checks for case in check.get("special_cases", [])],
    }
