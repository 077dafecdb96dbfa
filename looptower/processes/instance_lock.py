"""The lock that lets only one `looptower up` or `looptower run` supervise a home's processes at a time."""

import json
import os
import time
from dataclasses import asdict, dataclass, field

import psutil

from harnesses import file_lock
from looptower import home
from looptower.processes.shutdown import GRACE


@dataclass(frozen=True)
class LockHolder:
    """The command that holds a home's instance lock, as the lock file records it."""

    command: str
    address: str = ""
    pid: int = field(default_factory=os.getpid)


class InstanceLock:
    """A held instance lock. Child processes must inherit `descriptors`."""

    def __init__(self, holder: LockHolder) -> None:
        """Takes the lock, or raises AlreadyRunning if another command has it."""
        lock = file_lock.try_acquire(home.lock_file("up"))
        if lock is None:
            raise AlreadyRunning
        self._lock = lock
        lock.truncate(0)
        print(json.dumps(asdict(holder)), file=lock, flush=True)

        # Children hold this second lock too. If the last holder was killed, its children need a moment to end and free
        # the port.
        deadline = time.monotonic() + GRACE + 2
        while (children := file_lock.try_acquire(home.lock_file("children"))) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        self._children = children
        self.descriptors = [children.fileno()] if children else []

    def end(self) -> None:
        """Releases the lock."""
        if self._children:
            self._children.close()
        self._lock.truncate(0)
        self._lock.close()


class AlreadyRunning(Exception):
    """Another command holds the instance lock."""


def current() -> LockHolder | None:
    """Returns the command that holds the lock, or None. Use it only for messages: it can be a moment out of date."""
    try:
        holder = LockHolder(**json.loads(home.lock_file("up").read_text()))
    except (FileNotFoundError, ValueError):
        return None
    return holder if psutil.pid_exists(holder.pid) else None
