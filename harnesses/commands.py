"""Runs a shell command, such as setup or a check, and leaves none of its processes behind.

Each command gets a keeper, which is this module run as a program. The keeper enforces the timeout, and ends the
command if the caller dies.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from harnesses import processes
from harnesses.jobs import Surroundings
from harnesses.output import Transcript, plain
from harnesses.redaction import Redactor
from harnesses.runs import Program, Run

POLL = 0.5
# How long past the timeout a keeper may take before it counts as stuck.
KEEPER_MARGIN = 60.0


@dataclass(frozen=True)
class Command:
    script: str
    checkout: str
    timeout: float
    env: dict[str, str] = field(default_factory=dict, repr=False)
    redact: list[str] = field(default_factory=list, repr=False)
    surroundings: Surroundings = field(default_factory=Surroundings)
    stdin: str = field(default="", repr=False)

    @property
    def longest(self) -> float:
        """The timeout, with that of the services."""
        return self.timeout + (self.surroundings.services.timeout if self.surroundings.services else 0)


@dataclass(frozen=True)
class Outcome:
    # 128 + N after signal N, as in a shell. None if the command timed out, was stopped or could not be run.
    exit_code: int | None
    timed_out: bool
    stopped: bool
    output: str
    seconds: float
    # `bubblewrap` or `none`.
    sandbox: str = "none"
    # Why the command never began: its services failed, or the sandbox or the shell could not start.
    could_not_run: str = ""


def run(command: Command, should_stop: Callable[[], bool] = lambda: False) -> Outcome:
    """Blocks until the command and all that it started have ended. Safe to call from any thread."""
    began, mark, stopping = time.monotonic(), processes.new_mark(), False
    keeper = _start_keeper(command, mark)
    try:
        while (reply := _wait(keeper)) is None:
            if time.monotonic() - began > command.longest + KEEPER_MARGIN:
                keeper.kill()
            elif not stopping and should_stop():
                stopping = True
                keeper.terminate()
    except BaseException:
        keeper.terminate()
        keeper.communicate()
        raise
    if keeper.returncode == 0:
        return Outcome(**json.loads(reply))
    processes.end_survivors(mark)
    seconds = time.monotonic() - began
    output = "" if stopping else f"The process that watched this command died (exit code {keeper.returncode})."
    timed_out = not stopping and seconds > command.longest
    return Outcome(None, timed_out, stopping, output, seconds, command.surroundings.kind)


def _start_keeper(command: Command, mark: str) -> subprocess.Popen[bytes]:
    request = json.dumps({"command": asdict(command), "mark": mark, "caller": os.getpid()}).encode()
    read_end, write_end = os.pipe()
    with suppress(BrokenPipeError), os.fdopen(write_end, "wb") as requests:
        with os.fdopen(read_end, "rb") as stdin:
            keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", "harnesses.commands"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                env=processes.inherited_environment(),
                start_new_session=True,
            )
        requests.write(request + b"\n")
    return keeper


def _wait(keeper: subprocess.Popen[bytes]) -> bytes | None:
    try:
        return keeper.communicate(timeout=POLL)[0]
    except subprocess.TimeoutExpired:
        return None


def _keep(command: Command, keeper: processes.Keeper, caller: int) -> Outcome:
    began, timed_out, stopped = time.monotonic(), False, False
    redactor = Redactor(command.redact)
    transcript = Transcript(redactor)
    program = Program(
        ["/bin/sh", "-c", command.script], command.checkout, command.env, command.surroundings, merge_streams=True
    )
    program = replace(program, stdin=None) if command.stdin else program
    try:
        with Run(keeper, program, redactor, lambda _, chunk: transcript.feed(chunk)) as run:
            run.tree.send(command.stdin.encode(errors="replace"), last=True)
            while not run.ended:
                # The starter bounds the services, and the command's own time begins after them.
                until = (
                    began + command.longest + KEEPER_MARGIN / 2 if run.began is None else run.began + command.timeout
                )
                left = until - time.monotonic()
                stopped = keeper.signalled or os.getppid() != caller
                timed_out = left <= 0 and not stopped
                if stopped or timed_out:
                    run.tree.terminate()
                    break
                run.pump(left)
            if run.began is None and not stopped:
                raise processes.CouldNotStart(run.why_not_begun(), run.services_output())
        code, output, failure = None if stopped or timed_out else run.exit_code, transcript.finish(), ""
    except processes.CouldNotStart as error:
        failure = redactor.text(plain(error.reason))
        code, output, timed_out = None, error.output or failure, False
    if code is not None and code < 0:
        code = 128 - code
    return Outcome(code, timed_out, stopped, output, time.monotonic() - began, command.surroundings.kind, failure)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    fields = request["command"]
    command = Command(**fields | {"surroundings": Surroundings.load(fields["surroundings"])})
    outcome = _keep(command, processes.Keeper(request["mark"]), request["caller"])
    with suppress(BrokenPipeError), os.fdopen(sys.stdout.fileno(), "w", closefd=False) as reply:
        json.dump(asdict(outcome), reply)


if __name__ == "__main__":
    main()
