"""Reads a checkout as plain files: no `.git` is opened, no symlink followed and no special file read."""

import hashlib
import io
import os
import stat
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from loops.git.stores import EXECUTABLE, FILE, SYMLINK

SPECIAL = "special"
# With the checkout's own path in front, a longer one may not open on macOS.
PATH_LIMIT = 768


class File(NamedTuple):
    """`stamp` has the change time, which no edit can keep or set back, so an equal stamp means equal content."""

    mode: str
    size: int
    stamp: str


@dataclass
class Scan:
    files: dict[str, File] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of the paths."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def is_within(path: str, folders: set[str] | dict[str, str]) -> bool:
    """Whether the path is one of the folders or lies below one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


def scan(
    root: Path, tracked: set[str], tracked_folders: set[str], admit: Callable[[dict[str, bool]], list[str]]
) -> Scan:
    """Finds the tracked files, and the new ones that `admit` lets in.

    `admit` is given a batch of new paths, each with whether it is a folder. A folder that it drops is never entered.
    """
    found = Scan()
    folders = [""]
    while folders:
        new: dict[str, File | None] = {}
        while folders:
            for path, file in _list(root, folders.pop(), found).items():
                if file is None and path in tracked_folders:
                    folders.append(path)
                elif file and path in tracked:
                    found.files[path] = file
                else:
                    new[path] = file
        for path in admit({path: file is None for path, file in new.items()}) if new else ():
            if len(os.fsencode(path)) > PATH_LIMIT:
                found.unreadable[path] = f"its path is longer than {PATH_LIMIT} bytes"
            elif file := new[path]:
                found.files[path] = file
            else:
                folders.append(path)
    return found


def _list(root: Path, folder: str, found: Scan) -> dict[str, File | None]:
    """What the folder holds, with None for each folder."""
    prefix = f"{folder}/" if folder else ""
    try:
        with os.scandir(root / folder) as items:
            return {
                prefix + item.name: _describe(item.stat(follow_symlinks=False)) for item in items if item.name != ".git"
            }
    except OSError as error:
        if not folder:
            raise
        found.unreadable[folder] = f"it cannot be read ({error.strerror})"
        return {}


def _describe(status: os.stat_result) -> File | None:
    if stat.S_ISDIR(status.st_mode):
        return None
    if stat.S_ISREG(status.st_mode):
        mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    else:
        mode = SYMLINK if stat.S_ISLNK(status.st_mode) else SPECIAL
    return File(mode, status.st_size, f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}")


def let_clock_tick(probe: Path) -> None:
    """Waits for the file system's coarse clock to move on, so that any later edit gets a new stamp."""
    probe.touch()
    start = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == start:
        time.sleep(0.001)
        probe.touch()
    probe.unlink()


def read(path: Path, file: File) -> BinaryIO:
    """The content as git sees it: for a symlink, its target's name."""
    if file.mode == SYMLINK:
        return io.BytesIO(os.readlink(os.fsencode(path)))  # noqa: PTH115 (a Path would tidy the target)
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def digest(path: Path, file: File, algorithm: str, *, as_blob: bool = True) -> str:
    """The id that git gives these very bytes, or without `as_blob` their plain hash."""
    hasher = hashlib.new(algorithm, b"blob %d\0" % file.size if as_blob else b"")
    with read(path, file) as content:
        while chunk := content.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()
