"""Runs a shell command, such as setup or a check, and leaves none of its processes behind.

Each command gets a keeper, which is this module's `main` in a process of its own. It enforces the timeout, and ends the
command if the caller dies.
"""

import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from harnesses import nursery, processes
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
    request = json.dumps({"command": asdict(command), "mark": mark}).encode() + b"\n"
    keeper, pid = nursery.start(nursery.KEEPER)
    with keeper:
        with suppress(ConnectionError):
            keeper.sendall(request)
        reply = bytearray()
        try:
            while not _receive(keeper, reply):
                if time.monotonic() - began > command.longest + KEEPER_MARGIN:
                    os.kill(pid, signal.SIGKILL)
                    break
                if not stopping and should_stop():
                    stopping = True
                    _hang_up(keeper)
        except BaseException:
            _hang_up(keeper)
            while not _receive(keeper, reply):
                pass
            raise
    with suppress(ValueError):
        return Outcome(**json.loads(reply))
    processes.end_survivors(mark)
    seconds = time.monotonic() - began
    output = "" if stopping else "The process that watched this command died."
    timed_out = not stopping and seconds > command.longest
    return Outcome(None, timed_out, stopping, output, seconds, command.surroundings.kind)


def _receive(keeper: socket.socket, reply: bytearray) -> bool:
    """Whether the keeper has ended."""
    keeper.settimeout(POLL)
    try:
        while chunk := keeper.recv(1 << 16):
            reply += chunk
    except TimeoutError:
        return False
    except ConnectionError:
        pass
    return True


def _hang_up(keeper: socket.socket) -> None:
    """It ends the command, as it would if this process had died."""
    with suppress(OSError):
        keeper.shutdown(socket.SHUT_WR)


def _keep(command: Command, keeper: processes.Keeper) -> Outcome:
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
                stopped = keeper.signalled or bool(select.select([0], [], [], 0)[0])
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
    request = nursery.request()
    fields = request["command"]
    command = Command(**fields | {"surroundings": Surroundings.load(fields["surroundings"])})
    with suppress(ConnectionError), socket.socket(fileno=0) as caller:
        caller.sendall(json.dumps(asdict(_keep(command, processes.Keeper(request["mark"])))).encode())
