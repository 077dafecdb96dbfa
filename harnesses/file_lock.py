"""Locks on files, between threads and between processes.

The system frees a lock when the last process that has its file open ends, however it ends. A lock's file is made if it
is missing, but its folder must exist.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def acquire(path: Path, *, shared: bool = False) -> IO[str]:
    """Waits for the lock, and returns the open file. The lock lasts until every copy of the descriptor is closed."""
    return _open_locked(path, "a", fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_acquire(path: Path) -> IO[str] | None:
    """Like `acquire`, but returns None at once if the lock is held."""
    try:
        return _open_locked(path, "a", fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Waits for the lock, and holds it until the `with` block ends."""
    file = acquire(path)
    try:
        yield
    finally:
        _release(file)


def is_held(path: Path) -> bool:
    """Whether the lock is held exclusively. The test takes it for an instant, in which `try_acquire` would fail."""
    try:
        _release(_open_locked(path, "r", fcntl.LOCK_SH | fcntl.LOCK_NB))
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _open_locked(path: Path, mode: str, operation: int) -> IO[str]:
    file = path.open(mode)
    try:
        fcntl.flock(file, operation)
    except BaseException:
        file.close()
        raise
    return file


def _release(file: IO[str]) -> None:
    with file:
        # Closing is not enough while a child forked by another thread shares the descriptor.
        fcntl.flock(file, fcntl.LOCK_UN)
