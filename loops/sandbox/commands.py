"""Runs a loop's setup, checks and script rails in one checkout.

If the machine made a command fail, as with a full disk, MachineFault is raised and no outcome is returned.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harnesses.launch import shell_command
from harnesses.launch.shell_command import Command, Outcome
from harnesses.protocol.job import SandboxSpec
from loops import sandbox
from loops.definitions.durations import format_duration
from loops.definitions.rails import Rail
from loops.definitions.schema import Check, PreflightCommand
from loops.errors import MachineFault
from loops.git.remove_tree import remove_tree
from loops.installation import machine_faults, secrets
from loops.models import LoopRevision

REPORT_FILE = "LOOPTOWER_REPORT_FILE"
PROGRAM_TIMEOUT = 120.0  # Seconds, for a procedure's program.


class CommandObserver:
    """Logs events about commands, and can end a running command. This base class does neither."""

    def record(self, kind: str, /, **data: Any) -> None:
        pass

    def wants_stop(self) -> bool:
        return False

    def stop(self) -> Exception:
        """Returns the exception to raise after a command was ended early."""
        return InterruptedError("The command was stopped from outside.")


@dataclass(frozen=True)
class Shell:
    """Runs a loop's commands in one checkout, with the loop's environment and sandbox."""

    revision: LoopRevision
    checkout: Path
    # The folder for temporary files and caches.
    private: Path
    observer: CommandObserver
    # The text of the report that is being checked, in a loop with `output: report`.
    report: str = ""

    def set_up(self, where: str) -> Outcome | None:
        """Runs the loop's setup. Returns its outcome only if it failed."""
        definition = self.revision.definition
        if not definition.setup:
            return None
        spec = sandbox.for_setup(self.revision, self.private)
        try:
            outcome = self._run("Setup", definition.setup, definition.setup_timeout, spec)
        except machine_faults.OutOfRoom:
            # A checkout whose setup did not finish is never used, and what setup wrote may be what fills the disk.
            remove_tree(self.checkout)
            remove_tree(self.private)
            raise
        status, seconds = "passed" if outcome.exit_code == 0 else "failed", round(outcome.seconds, 1)
        self.observer.record("setup", where=where, status=status, seconds=seconds, output=outcome.output[-8000:])
        return None if outcome.exit_code == 0 else outcome

    def check(self, check: Check) -> Outcome:
        spec = sandbox.for_check(self.revision, self.private, check)
        return self._run(f"The check `{check.name}`", check.script, check.timeout, spec)

    def gate(self, gate: PreflightCommand) -> Outcome:
        spec = sandbox.for_rail(self.revision, self.private)
        return self._run(f"The gate `{gate.name}`", gate.run, gate.timeout, spec)

    def rail(self, rail: Rail, facts: str) -> Outcome:
        spec = sandbox.for_rail(self.revision, self.private)
        return self._run(f"The rail `{rail.name}`", rail.run, rail.timeout, spec, facts)

    def program(self, script: str) -> tuple[int | None, str]:
        """Runs a procedure's program. Returns its exit code, and its output or else why it could not run."""
        spec = sandbox.for_setup(self.revision, self.private)
        outcome = self._run("The procedure's program", script, PROGRAM_TIMEOUT, spec)
        return outcome.exit_code, outcome.output or outcome.could_not_run

    def _run(self, subject: str, script: str, timeout: float, spec: SandboxSpec, stdin: str = "") -> Outcome:
        """Runs the script and returns its outcome, with the paths in its output relative to the checkout.

        `subject` names the command in a fault's message.
        """
        definition = self.revision.definition
        env = definition.env | secrets.fill(definition.secrets)
        report = self.private.with_name("report.md")
        env |= sandbox.base_variable(self.checkout)
        if definition.output == "report":
            env[REPORT_FILE] = str(report)
            spec = with_report(spec, report, self.report)
        command = Command(
            script=script,
            checkout=str(self.checkout),
            timeout=timeout,
            env=env,
            redact=secrets.values(definition),
            sandbox=spec,
            stdin=stdin,
        )
        try:
            with sandbox.guarding_histories(definition, self.checkout):
                outcome = shell_command.run(command, self.observer.wants_stop)
        except OSError as error:
            raise MachineFault(f"{subject} could not be started. {error}") from error
        # The signal that shuts Looptower down can reach the command first, and make it fail.
        if outcome.stopped or (outcome.exit_code != 0 and self.observer.wants_stop()):
            raise self.observer.stop()
        if fault := machine_faults.fault_of_command(subject, outcome):
            raise fault
        output = outcome.output.replace(f"{self.checkout}/", "").replace(str(self.checkout), ".")
        return replace(outcome, output=output.replace(str(self.private), "/tmp").replace(str(report), report.name))


def with_report(spec: SandboxSpec, file: Path, report: str) -> SandboxSpec:
    """Writes the report to `file`, and returns the sandbox with that file readable.

    The file is written anew each time, since without a sandbox the last command could have changed it.
    """
    file.unlink(missing_ok=True)
    file.write_bytes(report.encode())
    return replace(spec, readable=[*spec.readable, str(file)])


def ending(subject: str, outcome: Outcome, timeout: float) -> str:
    """A sentence on how the command ended."""
    if outcome.timed_out:
        return f"{subject} timed out after {format_duration(timeout)}."
    if outcome.exit_code is None:
        return outcome.could_not_run or f"{subject} did not run to its end."
    return f"{subject} exited with {outcome.exit_code}."
