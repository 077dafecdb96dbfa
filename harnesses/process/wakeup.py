"""Wakes the processes that watch a folder, so that they need not poll it often.

Each watcher has a named pipe, its *bell*, and `ring` writes a byte to every bell. A lost ring only delays a watcher.
"""

import errno
import os
import selectors
from contextlib import suppress
from pathlib import Path

# Seconds between polls on a file system that has no named pipes.
FALLBACK_POLL_SECONDS = 0.05


def _bells_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}-bells")


def ring(folder: Path) -> None:
    """Wakes every process that waits on a bell for this folder, and removes the bells of dead processes."""
    for path in _bells_of(folder).glob("*.bell"):
        try:
            pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b".")
            finally:
                os.close(pipe)
        except OSError as error:
            if error.errno == errno.ENXIO:
                # The pipe has no reader, so its process is gone.
                path.unlink(missing_ok=True)


class WakeupPipe:
    """One process's named pipe for a folder. It is never closed, and lasts as long as the process."""

    def __init__(self, folder: Path) -> None:
        self._selector = selectors.DefaultSelector()
        draft = _bells_of(folder) / os.urandom(8).hex()
        with suppress(OSError):
            draft.parent.mkdir(exist_ok=True)
            os.mkfifo(draft, 0o600)
            self._selector.register(os.open(draft, os.O_RDWR | os.O_NONBLOCK), selectors.EVENT_READ)
            draft.rename(draft.with_suffix(".bell"))

    def wait(self, seconds: float) -> None:
        """Waits for a ring, for at most `seconds`. Returns at once if the bell has rung since the last wait."""
        for key, _ in self._selector.select(
            seconds if self._selector.get_map() else min(seconds, FALLBACK_POLL_SECONDS)
        ):
            os.read(key.fd, 1 << 16)
