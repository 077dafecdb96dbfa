"""Finds the files that processes hold open. Those that have no name any more are found nowhere else."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

# `st_blocks` is always in units of this many bytes.
BLOCK = 512


def held_by(pids: Iterable[int]) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the path and status of each regular file that these processes have open. Only Linux tells."""
    for pid in pids:
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    path = os.readlink(descriptor.path)  # noqa: PTH115 (a Path costs more than the call)
                    if path.startswith("/") and stat.S_ISREG((status := descriptor.stat()).st_mode):
                        yield path, status
