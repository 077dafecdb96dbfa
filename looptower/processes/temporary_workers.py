"""Runs workers for as long as a `looptower run` waits.

If several such commands run at once, one supervises the workers. When it exits, the next starts new workers, and agents
go on undisturbed. The last command to exit ends the agents that remain.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings

from harnesses import file_lock
from loops.installation import heartbeats
from looptower import home
from looptower.processes.instance_lock import AlreadyRunning, InstanceLock, LockHolder
from looptower.processes.supervisor import Supervisor, store_work
from looptower.terminal import warn


class _Workers:
    def __init__(self) -> None:
        self.held: InstanceLock | None = None
        self.supervisor: Supervisor | None = None

    def take_lock(self) -> InstanceLock | None:
        """Returns the instance lock, taking it if it is free, or None if another command has it."""
        with suppress(AlreadyRunning):
            self.held = self.held or InstanceLock(LockHolder("run"))
        return self.held

    def supervise(self) -> None:
        if self.supervisor is None and heartbeats.missing() and (held := self.take_lock()):
            warn("Starting workers for this run.")
            self.supervisor = Supervisor(held.descriptors)
            self.supervisor.add_beat()
        if self.supervisor:
            self.supervisor.supervise()


@contextmanager
def workers() -> Iterator[Callable[[], None]]:
    """Yields a function to call a few times a second, which starts Beat and the workers whenever none run."""
    ours = _Workers()
    with file_lock.acquire(home.lock_file("runs"), shared=True) as shared_lock:
        try:
            yield ours.supervise
        finally:
            if ours.supervisor:
                ours.supervisor.stop()
            # Commands exit one at a time, or two could each leave the agents to the other.
            with file_lock.holding(home.lock_file("leaving")):
                shared_lock.close()
                if _is_last() and ours.take_lock():
                    store_work()
                if ours.held:
                    ours.held.end()


def _is_last() -> bool:
    """Whether no other run and no worker is left to look after this host's agents."""
    exclusive_lock = file_lock.try_acquire(home.lock_file("runs"))
    if exclusive_lock is None:
        return False
    exclusive_lock.close()
    return not any(beat.host == settings.HOST for beat in heartbeats.alive())
