"""File locks in the home. The system frees one when the last process that has it ends, however it ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from looptower import home


def path(name: str) -> Path:
    return home.location() / f"{name}.lock"


def take(name: str) -> IO[str] | None:
    """The lock, held until it is closed, or None if another process has it."""
    file = path(name).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def holding(name: str, *, shared: bool = False) -> Iterator[IO[str]]:
    """Waits for the lock, and holds it until the `with` block ends."""
    with path(name).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield file
