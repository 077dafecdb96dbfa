"""Runs `looptower backtest`: shows its progress, lets a signal end it cleanly, and chooses the exit code."""

import json
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType

import click

from loops.backtest import judging, selection, totals
from loops.backtest.judging import Backtest, BacktestObserver
from loops.backtest.selection import Candidate, Commit, Options, Selection
from loops.backtest.verdict import BaseProblem, Outcome, Verdict
from loops.cycle.verify.unsaved_loop import UnsavedLoop, unsaved_loop
from loops.definitions.parser import Parsed
from loops.text import plural
from looptower.commands import backtest_output
from looptower.terminal import say, warn

# The exit codes. A usage error has 2.
ALL_ACCEPTED, NONE_JUDGED, SOME_NOT_ACCEPTED, INTERRUPTED = 0, 1, 3, 130
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CLEAR_LINE = "\r\x1b[K"


class Interrupted(Exception):
    """A signal asked the backtest to stop."""


class Progress(BacktestObserver):
    """Draws a progress bar on stderr if that is a terminal, and prints lines above the bar."""

    def __init__(self, *, as_json: bool, expects_red_base: bool) -> None:
        self.is_interrupted = False
        self._as_json, self._expects_red_base = as_json, expects_red_base
        self._reported: set[str] = set()
        self._bar_line = ""

    def wants_stop(self) -> bool:
        return self.is_interrupted

    def stop(self) -> Exception:
        return Interrupted()

    def base_cannot_run(self, commit: Commit, problems: list[BaseProblem]) -> None:
        """Prints the output of each check that runs no test, the first time that this happens to the check."""
        for problem in problems:
            if problem.check not in self._reported:
                self._reported.add(problem.check)
                self._draw("")
                warn(backtest_output.base_problem(commit, problem, tests_first=self._expects_red_base))
                self._draw(self._bar_line)

    def tell(self, text: str) -> None:
        """Prints text for a person: to stdout, or to stderr if stdout is for the JSON."""
        self._draw("")
        (warn if self._as_json else say)(text)

    def over(self, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        """Yields each candidate while the bar shows it, and stops early after a signal."""
        bar = click.progressbar(length=len(candidates), show_pos=True, width=24, file=sys.stderr)
        for candidate in candidates:
            if self.is_interrupted:
                return
            # Click only formats the bar, since it cannot print lines above one that it draws.
            bar.label = f"Judging {candidate.commit.id[:8]}"
            self._bar_line = bar.format_progress_line()
            self._draw(self._bar_line)
            yield candidate
            bar.make_step(1)

    def _draw(self, line: str) -> None:
        """Replaces the terminal's last line."""
        if sys.stderr.isatty():
            with suppress(OSError):
                click.echo(CLEAR_LINE + line, nl=False, err=True)


def run(parsed: Parsed, file: Path, options: Options, *, as_json: bool) -> int:
    """Backtests the file, prints the results, and returns the exit code."""
    definition = parsed.definition
    judging.require_commands(definition)
    progress = Progress(as_json=as_json, expects_red_base=options.tests_first)
    chosen, verdicts = Selection(), list[Verdict]()
    try:
        with ExitStack() as stack:
            # No command runs yet, so a signal may end a long fetch at once.
            stack.enter_context(_on_stop_signals(signal.default_int_handler))
            with unsaved_loop(parsed, file.absolute()) as loop:
                chosen = selection.select(loop, options)
                # From here on a signal only sets a flag, so that commands are ended and their files are removed.
                stack.enter_context(_on_stop_signals(lambda *_: setattr(progress, "is_interrupted", True)))
                if chosen.candidates:
                    heading = f"Judging {plural(len(chosen.candidates), 'commit')} under {file}, oldest first."
                    progress.tell(" ".join([heading, *totals.not_applied(definition)]) + "\n")
                verdicts = _judge_all(loop, chosen.candidates, progress)
    except KeyboardInterrupt:
        progress.is_interrupted = True
    is_complete = bool(verdicts) and len(verdicts) == len(chosen.candidates)
    report = backtest_output.Report(definition, options, chosen, verdicts, progress.is_interrupted and not is_complete)
    progress.tell(backtest_output.summary(report))
    if as_json:
        click.echo(json.dumps(backtest_output.as_json(report), indent=1))
    return _exit_code(report)


def _judge_all(loop: UnsavedLoop, candidates: Sequence[Candidate], progress: Progress) -> list[Verdict]:
    backtest, verdicts = Backtest(loop, progress), []
    with suppress(Interrupted):
        for candidate in progress.over(candidates):
            verdicts.append(backtest.judge(candidate))
            progress.tell(backtest_output.describe(verdicts[-1]))
    return verdicts


@contextmanager
def _on_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    # A signal that is ignored, as under `nohup`, stays ignored.
    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _exit_code(report: backtest_output.Report) -> int:
    outcomes = {verdict.outcome for verdict in report.verdicts}
    if report.is_interrupted:
        return INTERRUPTED
    if outcomes <= {Outcome.NOT_JUDGED}:
        return NONE_JUDGED
    return SOME_NOT_ACCEPTED if outcomes & {Outcome.REFUSED, Outcome.NOT_JUDGED} else ALL_ACCEPTED
