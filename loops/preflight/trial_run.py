"""Runs a LOOP.md's setup and checks once at its base, as a goal would. It starts no agent and stores no record."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from loops.checks.baseline import Baseline
from loops.checks.judge import judge
from loops.cycle.verify import variants
from loops.cycle.verify.unsaved_loop import unsaved_loop
from loops.definitions.parser import Parsed
from loops.git.errors import explaining_os_errors
from loops.sandbox.commands import CommandObserver


@dataclass(frozen=True)
class TriedCheck:
    name: str
    has_passed: bool
    # True if the check failed before any test ran, and did not merely find none.
    runs_no_test: bool
    detail: str
    output: str
    seconds: float
    # The number of tests with each status, or None without a report.
    counts: Counter[str] | None


@dataclass(frozen=True)
class TrialRun:
    commit: str
    sandbox: str
    # Empty if the setup failed.
    checks: list[TriedCheck]
    # How the setup ended and what it printed, if it failed.
    setup_fault: str = ""
    setup_output: str = ""


def run(parsed: Parsed, path: Path, observer: CommandObserver) -> TrialRun:
    """Tries the definition that was read from the file at `path`, in a clean checkout and in the loop's sandbox."""
    definition = parsed.definition
    unknown = {check.name: Baseline(check) for check in definition.commands}
    with (
        explaining_os_errors("check out the repository"),
        unsaved_loop(parsed, path) as loop,
        loop.check_runner(observer) as runner,
    ):
        commit = loop.base
        runs = runner.run(variants.of_base(loop.mirror, commit), definition.commands, unknown)
    made = [each for attempts in runs.values() for each in attempts]
    sandbox = made[0].sandbox if made else "none"
    if made and all(each.is_unprepared and each.ending.startswith("Setup") for each in made):
        return TrialRun(commit, sandbox, [], made[0].ending, made[0].output)
    return TrialRun(commit, sandbox, [_summarise(Baseline(check, runs[check.name])) for check in definition.commands])


def _summarise(baseline: Baseline) -> TriedCheck:
    last = baseline.runs[-1]
    return TriedCheck(
        name=baseline.check.name,
        has_passed=baseline.has_passed,
        runs_no_test=baseline.runs_no_test,
        detail=judge(baseline.check, last, None, strict=True).detail,
        output=last.output,
        seconds=sum(each.seconds for each in baseline.runs),
        counts=None if last.cases is None else Counter(case.status for case in last.cases.values()),
    )
