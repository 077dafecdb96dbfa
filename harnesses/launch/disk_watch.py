"""Watches a disk's free space while a program runs, to end the program before the database has no space left."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harnesses.launch.program import RunningProgram

MIB = 1024 * 1024
# The floor is the room kept for Looptower's own records: this share of the disk, up to these amounts.
FLOOR_SHARE = 1 / 8
MAX_FLOOR_BYTES = 256 * MIB
MAX_FLOOR_INODES = 2000
# With less than this share of the floor left, the disk has run out, and every run on it is ended.
RUN_OUT_SHARE = 1 / 4
# The fastest that a program is expected to fill a disk. The less room is left, the sooner the disk is checked again.
BYTES_PER_SECOND = 4096 * MIB
INODES_PER_SECOND = 200_000
MIN_SECONDS_BETWEEN_LOOKS = 0.005
RESERVE_BYTES = MIB


@dataclass(frozen=True)
class Room:
    """The free space on one disk, and its floor: the space that is kept for Looptower's own records."""

    free_bytes: int
    floor_bytes: int
    free_inodes: int
    # Zero on a file system that has no fixed number of inodes.
    floor_inodes: int

    @property
    def floors_left(self) -> float:
        """The free room as a multiple of the floor, in bytes or in inodes, whichever is scarcer."""
        amounts = ((self.free_bytes, self.floor_bytes), (self.free_inodes, self.floor_inodes))
        return min((free / floor for free, floor in amounts if floor), default=float("inf"))

    @property
    def is_below_floor(self) -> bool:
        return self.floors_left < 1

    @property
    def has_run_out(self) -> bool:
        return self.floors_left < RUN_OUT_SHARE

    def is_significant(self, sizes: Sequence[int]) -> bool:
        """Whether files of these sizes are enough, in bytes or in number, to matter on this disk."""
        if self.free_inodes < self.floor_inodes and len(sizes) >= self.floor_inodes * RUN_OUT_SHARE:
            return True
        return sum(sizes) >= self.floor_bytes * RUN_OUT_SHARE

    def __str__(self) -> str:
        if self.free_inodes < self.floor_inodes:
            return f"room for {self.free_inodes:,} more files"
        return f"{self.free_bytes // MIB:,} MiB free"


def room_at(folder: Path) -> Room:
    disk = os.statvfs(folder)
    return Room(
        free_bytes=disk.f_bavail * disk.f_frsize,
        floor_bytes=min(int(disk.f_blocks * disk.f_frsize * FLOOR_SHARE), MAX_FLOOR_BYTES),
        free_inodes=disk.f_favail,
        floor_inodes=min(int(disk.f_files * FLOOR_SHARE), MAX_FLOOR_INODES),
    )


def write_error(folder: Path, size: int = 1) -> OSError | None:
    """Why a file of this size cannot be written in the folder, or None if it can. Only a write reveals a quota."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
            if size > 1 and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
    except OSError as error:
        return error
    return None


def reserve(file: Path) -> None:
    """Fills a file with RESERVE_BYTES if it can.

    Removing it after a run has filled the disk makes room for the result.
    """
    with suppress(OSError), file.open("wb") as taken:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(taken.fileno(), 0, RESERVE_BYTES)
        else:
            taken.write(bytes(RESERVE_BYTES))


def changed_since(folders: Sequence[Path], since: float) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields each file and folder below `folders` that has changed since the Unix time `since`. Follows no link."""
    unread = list(folders)
    while unread:
        with suppress(OSError), os.scandir(unread.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        unread.append(Path(entry.path))
                    if status.st_ctime >= since:
                        yield Path(entry.path), status


class DiskWatch:
    """Decides whether one run must end for lack of disk space.

    Below the floor, a run is ended only if it has written much itself, so that the other runs on the disk go on.
    Once the disk has run out, every run is ended, because any of its writes may have failed.
    """

    def __init__(self, *folders: str) -> None:
        """Takes the folders that the run writes to. The first one's disk is watched."""
        self._folders = [Path(folder) for folder in folders if folder]
        # File times come from a coarser clock, which can lag a little.
        self._since = time.time() - 0.02
        # The run's own writes are next measured when `Room.floors_left` falls below this value.
        self._measure_below = 1.0
        self.seconds_to_next_look = float("inf")
        # What was left when the run had to end. None while it may go on.
        self.shortage: Room | None = None

    def look(self, run: RunningProgram | None = None) -> Room | None:
        """Checks the disk, and returns the room that is left if the run must end, or else None.

        Pass the run while it lasts, so that it is suspended while its writes are measured.
        """
        if self.shortage or not self._folders:
            return self.shortage
        try:
            room = room_at(self._folders[0])
        except OSError:
            return None
        seconds = (room.free_bytes - room.floor_bytes) / BYTES_PER_SECOND
        if room.floor_inodes:
            seconds = min(seconds, (room.free_inodes - room.floor_inodes) / INODES_PER_SECOND)
        self.seconds_to_next_look = max(seconds, MIN_SECONDS_BETWEEN_LOOKS)
        if room.has_run_out:
            self.shortage = room
        elif not room.is_below_floor:
            self._measure_below = 1.0
        elif run and room.floors_left < self._measure_below:
            self._measure_below = room.floors_left - RUN_OUT_SHARE
            run.set_suspended(True)
            if room.is_significant([status.st_blocks * 512 for _, status in changed_since(self._folders, self._since)]):
                self.shortage = room
            else:
                run.set_suspended(False)
        return self.shortage
