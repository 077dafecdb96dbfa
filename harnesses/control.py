"""Starts, reads, cancels, finds and collects an execution by its folder, from any thread or process on the host."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import IO

from harnesses import bells, files, journal, nursery, processes
from harnesses.jobs import Job, Result, Status
from harnesses.journal import Entry

# How many runners may try to see one remote task through.
MOST_RUNNERS = 4


class State(StrEnum):
    ABSENT = "absent"
    RUNNING = "running"
    ENDED = "ended"


def start(folder: Path, job: Job) -> None:
    """Starts a detached runner, unless this id was started or abandoned before and `is_orphaned` does not hold.

    Raises OSError if no runner could be started. `find` then tells whether the id is still free.
    """
    request = json.dumps({"folder": str(folder.absolute()), "job": asdict(job)}).encode() + b"\n"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _turn(folder), (folder / files.CHECKPOINT).open("ab") as checkpoint:
        if not _take(checkpoint) or (_used(folder) and not is_orphaned(folder)):
            return
        if _used(folder):
            _end_survivors(folder)
        with (folder / files.LOG).open("ab") as log:
            runner, _ = nursery.start(nursery.RUNNER, log.fileno(), [checkpoint.fileno()])
    with runner, suppress(ConnectionError):
        runner.sendall(request)
        if runner.recv(1):
            bells.ring(folder.parent)
            return
    raise OSError(f"The runner could not start. See {folder / files.LOG}.")


def read(folder: Path, cursor: int) -> tuple[list[Entry], int]:
    """The next batch of events and the cursor after it. Start at 0, and read until a batch is empty."""
    return journal.read(folder / files.JOURNAL, cursor)


def cancel(folder: Path, status: Status = Status.CANCELLED, why: str = "The run was cancelled.") -> None:
    """Has the runner end the agent and report `status` and `why`. The first request stands, even before a start."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / files.CANCEL).exists():
        try:
            files.write(folder / files.WHY_CANCELLED, why)
            files.write(folder / files.CANCEL, status)
        except OSError:
            # A full disk usually still takes an empty file, which the runner reads as a plain cancel.
            (folder / files.CANCEL).touch()


def find(folder: Path) -> State:
    if (folder / files.RESULT).exists():
        return State.ENDED
    if not folder.exists():
        return State.ABSENT
    with _turn(folder):
        if _runner_lives(folder):
            return State.RUNNING
        return State.ENDED if _used(folder) else State.ABSENT


def waits_for_room(folder: Path) -> bool:
    """Whether the agent has ended, and its runner cannot write the result yet."""
    return (folder / files.WAITING).exists()


def has_ended_its_agent(folder: Path) -> bool:
    return waits_for_room(folder) or find(folder) is State.ENDED


def is_orphaned(folder: Path) -> bool:
    """For a dead runner: whether it left a task on a server, which another runner must find before it is collected."""
    if (folder / files.RESULT).exists() or not (folder / files.TASK).exists():
        return False
    return bool(files.read(folder / files.STARTED)["runners"] < MOST_RUNNERS)


def collect(folder: Path) -> Result | None:
    """The result, or None while the runner lives. An id that was never started is abandoned for good."""
    if result := files.read_result(folder / files.RESULT):
        return result
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _turn(folder):
        if _runner_lives(folder):
            return None
        # The runner may have finished since the first look.
        if result := files.read_result(folder / files.RESULT):
            return result
        if (folder / files.STARTED).exists():
            result = _salvage(folder)
        else:
            result = Result(Status.INTERRUPTED, detail="The agent was never started.", started=False)
        files.write_result(folder / files.RESULT, result)
        return result


def _end_survivors(folder: Path) -> None:
    known = files.read(folder / files.PROCESSES) or []
    processes.end_survivors(files.read(folder / files.STARTED)["mark"], [(pid, since) for pid, since in known])
    shutil.rmtree(folder / files.SCRATCH, ignore_errors=True)


def _salvage(folder: Path) -> Result:
    _end_survivors(folder)
    started = files.read(folder / files.STARTED)
    progress = files.read_result(folder / files.PROGRESS) or Result(Status.INTERRUPTED)
    events = folder / files.JOURNAL
    until_last_event = events.stat().st_mtime - started["at"] if events.exists() else 0
    detail = "The runner died before the agent had finished."
    if (folder / files.TASK).exists():
        progress = replace(progress, status=Status.UNKNOWN)
        detail = "The runner died, and the task on the server could not be followed."
    seconds = max(progress.seconds, until_last_event)
    return replace(progress, detail=detail, seconds=seconds, sandbox=started["sandbox"], salvaged=True)


def _used(folder: Path) -> bool:
    return (folder / files.STARTED).exists() or (folder / files.RESULT).exists()


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """A probe holds the checkpoint for an instant. Taking turns keeps others from mistaking it for a runner."""
    with (folder / files.TURN).open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough while a child forked by another thread shares the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)


def _runner_lives(folder: Path) -> bool:
    with (folder / files.CHECKPOINT).open("ab") as checkpoint:
        if not _take(checkpoint):
            return True
        fcntl.flock(checkpoint, fcntl.LOCK_UN)
        return False


def _take(checkpoint: IO[bytes]) -> bool:
    try:
        fcntl.flock(checkpoint, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
