"""Measures what a run has written to disk."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from harnesses.launch.disk_watch import changed_since
from harnesses.launch.resources import open_files


def written(folders: Sequence[Path], pids: Iterable[int], since: float) -> int:
    """Returns the bytes taken by the files that have changed since the Unix time `since`.

    These are the files in the folders, and the deleted files on their disks that the processes hold open. The holes of
    a sparse file take nothing, and a file with several names or descriptors counts once.
    """
    disks = one_for_each_disk(folders)
    deleted = (
        status
        for _, status in open_files.held_by(pids)
        if not status.st_nlink and status.st_dev in disks and status.st_ctime >= since
    )
    total, seen = 0, set()
    for status in chain((status for _, status in changed_since(folders, since)), deleted):
        if (file := (status.st_dev, status.st_ino)) not in seen:
            seen.add(file)
            total += status.st_blocks * open_files.BLOCK
    return total


def one_for_each_disk(folders: Iterable[Path]) -> dict[int, Path]:
    """Returns a folder by device. For a folder that does not exist yet, the nearest one above it stands in."""
    disks: dict[int, Path] = {}
    for folder in folders:
        for each in (folder, *folder.parents):
            with suppress(OSError):
                disks.setdefault(each.stat().st_dev, each)
                break
    return disks


def in_use(folders: Iterable[Path | str]) -> int:
    """Returns the bytes in use on the file systems of these folders, by anyone."""
    total = 0
    for folder in folders:
        with suppress(OSError):
            disk = os.statvfs(folder)
            total += (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    return total
