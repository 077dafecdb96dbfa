"""Runs a loop's setup, checks and script rails in one checkout."""

import errno
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harnesses import commands
from harnesses.commands import Command, Outcome
from harnesses.jobs import Surroundings
from loops import disk, isolation, secrets
from loops.definitions.durations import format_duration
from loops.definitions.rails import Rail
from loops.definitions.schema import Check, Gate
from loops.models import LoopRevision

REPORT_FILE = "LOOPTOWER_REPORT_FILE"
PROGRAM_TIMEOUT = 120.0


class Witness:
    """Hears of each command, and can end it. This one does neither."""

    def record(self, kind: str, /, **data: Any) -> None:
        pass

    def wants_stop(self) -> bool:
        return False

    def stop(self) -> Exception:
        """What to raise once a command was ended early."""
        return InterruptedError("The command was stopped from outside.")


@dataclass(frozen=True)
class Shell:
    revision: LoopRevision
    checkout: Path
    # For temporary files and caches.
    private: Path
    witness: Witness
    # What is being judged, in a loop that writes reports.
    report: str = ""

    def set_up(self, where: str) -> Outcome | None:
        """Runs the loop's setup. Returns its outcome only if it failed."""
        definition = self.revision.definition
        if not definition.setup:
            return None
        outcome = self._run(
            definition.setup, definition.setup_timeout, isolation.for_setup(self.revision, self.private)
        )
        status, seconds = "passed" if outcome.exit_code == 0 else "failed", round(outcome.seconds, 1)
        self.witness.record("setup", where=where, status=status, seconds=seconds, output=outcome.output[-8000:])
        return None if outcome.exit_code == 0 else outcome

    def check(self, check: Check) -> Outcome:
        return self._run(check.run, check.timeout, isolation.for_check(self.revision, self.private, check))

    def gate(self, gate: Gate) -> Outcome:
        return self._run(gate.run, gate.timeout, isolation.for_rail(self.revision, self.private))

    def rail(self, rail: Rail, facts: str) -> Outcome:
        return self._run(rail.run, rail.timeout, isolation.for_rail(self.revision, self.private), facts)

    def program(self, script: str) -> tuple[int | None, str]:
        """For a procedure."""
        outcome = self._run(script, PROGRAM_TIMEOUT, isolation.for_setup(self.revision, self.private))
        return outcome.exit_code, outcome.output or outcome.could_not_run

    def _run(self, script: str, timeout: float, surroundings: Surroundings, stdin: str = "") -> Outcome:
        """Paths in the output are relative to the checkout."""
        definition = self.revision.definition
        env, report = definition.env | secrets.fill(definition.secrets), self.private.with_name("report.md")
        if definition.output == "report":
            env[REPORT_FILE], surroundings = str(report), with_report(surroundings, report, self.report)
        command = Command(
            script=script,
            checkout=str(self.checkout),
            timeout=timeout,
            env=env,
            redact=secrets.values(),
            surroundings=surroundings,
            stdin=stdin,
        )
        outcome = commands.run(command, self.witness.wants_stop)
        if outcome.stopped:
            raise self.witness.stop()
        if outcome.exit_code != 0 and disk.is_full():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        output = outcome.output.replace(f"{self.checkout}/", "").replace(str(self.checkout), ".")
        return replace(outcome, output=output.replace(str(self.private), "/tmp").replace(str(report), report.name))


def with_report(surroundings: Surroundings, file: Path, report: str) -> Surroundings:
    """Writes it anew, since without a sandbox the last command could have changed it."""
    file.unlink(missing_ok=True)
    file.write_bytes(report.encode())
    return replace(surroundings, readable=[*surroundings.readable, str(file)])


def ending(subject: str, outcome: Outcome, timeout: float) -> str:
    """A sentence on how the command ended."""
    if outcome.timed_out:
        return f"{subject} timed out after {format_duration(timeout)}."
    if outcome.exit_code is None:
        return outcome.could_not_run or f"{subject} did not run to its end."
    return f"{subject} exited with {outcome.exit_code}."
