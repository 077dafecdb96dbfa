"""Whether this host's disk has room, and whether a failure came from a lack of it."""

import errno
import re
from pathlib import Path

from django.conf import settings

from harnesses.launch import disk_watch

# How the system, git, SQLite and Node report a full disk or a used-up quota.
NO_ROOM = re.compile(
    "no space left on device|dis[ck] quota exceeded|database or disk is full|out of diskspace|ENOSPC|EDQUOT",
    re.IGNORECASE,
)
NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)
# On a disk with less room than this, a command that reports a lack of room is believed.
LOW_SPACE_BYTES = 256 * disk_watch.MIB


def room() -> disk_watch.Room:
    return disk_watch.room_at(Path(settings.HOME))


def is_full() -> bool:
    """Whether less is free than the floor (the space kept for Looptower's records), or a quota allows no writes."""
    if room().is_below_floor:
        return True
    error = disk_watch.write_error(Path(settings.HOME))
    return error is not None and error.errno in NO_ROOM_ERRORS


def confirms(report: str, *, plausible_below: int = LOW_SPACE_BYTES) -> bool:
    """Whether the text reports a lack of room, and the disk is full enough for the report to be plausible."""
    if not NO_ROOM.search(report):
        return False
    left = room()
    if left.free_bytes < plausible_below or left.is_below_floor:
        return True
    # The disk's own figures do not show a quota. The trial write must not itself bring the disk near its floor.
    error = disk_watch.write_error(Path(settings.HOME), min(LOW_SPACE_BYTES, (left.free_bytes - left.floor_bytes) // 2))
    return error is not None and error.errno in NO_ROOM_ERRORS


def days_to_keep_checkouts() -> float:
    """How long an ended goal's checkout stays. On a full disk, it is removed as soon as its work is stored."""
    return 0 if room().is_below_floor else float(settings.KEEP_CHECKOUTS_DAYS)


def why_waiting() -> str:
    """Returns the sentence that a goal shows while it waits for disk space."""
    return f"The disk of {settings.HOST} is full ({room()}). The goal goes on once there is room."
