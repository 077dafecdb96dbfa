"""Reads a checkout as plain files: no `.git` is opened, no symlink followed and no special file read."""

import errno
import hashlib
import io
import os
import stat
import time
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from loops.git.objects import EXECUTABLE, FILE, SYMLINK

# The mode given to a pipe, socket or device, which git cannot store.
SPECIAL = "special"
# The first character of a folder's stamp.
FOLDER = "d"
# In bytes. With the checkout's own path in front, a longer path may not open on macOS.
PATH_LIMIT = 768


class File(NamedTuple):
    """A file's git mode, its size in bytes, and its stamp (see `stamp_of`).

    The stamp includes the change time, which no edit can keep or set back, so an equal stamp means equal content.
    """

    mode: str
    size: int
    stamp: str

    @classmethod
    def from_stamp(cls, stamp: str) -> Self:
        """Parses the stamp of anything but a folder."""
        kind, size = map(int, stamp.split(" ", 2)[:2])
        if stat.S_ISREG(kind):
            return cls(EXECUTABLE if kind & stat.S_IXUSR else FILE, size, stamp)
        return cls(SYMLINK if stat.S_ISLNK(kind) else SPECIAL, size, stamp)


@dataclass
class Scan:
    """The files that a scan found in a checkout."""

    # Each file's stamp, by path. A string is quick to make, compare and store for every file of a large checkout.
    stamps: dict[str, str] = field(default_factory=dict)
    # The reason why each of these paths could not be read.
    unreadable: dict[str, str] = field(default_factory=dict)


def stamp_of(facts: os.stat_result) -> str:
    """Returns a stamp: a string made from `lstat`, which changes whenever the file does.

    A file's stamp has its mode, size, inode and change time. A folder's has only its mode and inode, so it stays the
    same whatever is put into the folder.
    """
    if stat.S_ISDIR(mode := facts.st_mode):
        return f"{FOLDER}{mode} {facts.st_ino}"
    return f"{mode} {facts.st_size} {facts.st_ino} {facts.st_ctime_ns}"


def stamps_in(root: Path, folder: str) -> dict[str, str]:
    """Returns the stamps of the entries directly in the folder, by their paths relative to the root."""
    prefix = f"{folder}/" if folder else ""
    handle = os.open(f"{root}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
    try:
        return {prefix + name: stamp_of(os.lstat(name, dir_fd=handle)) for name in os.listdir(handle)}  # noqa: PTH208
    finally:
        os.close(handle)


def differing(one: Mapping[str, object], other: Mapping[str, object]) -> set[str]:
    """The paths that only one has, or that they have with different values."""
    return {path for path, _ in one.items() ^ other.items()}


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of the paths."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def is_within(path: str, folders: Container[str]) -> bool:
    """Whether the path is one of the folders or lies below one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


def scan(
    root: Path, tracked: Container[str], tracked_folders: set[str], admit: Callable[[dict[str, bool]], list[str]]
) -> Scan:
    """Finds the tracked files, and the new ones that `admit` lets in.

    `admit` is given a batch of new paths, each with whether it is a folder. A folder that it drops is never entered.
    """
    found = Scan()
    folders = [""]
    while folders:
        new: dict[str, str] = {}
        while folders:
            for path, stamp in _list(root, folders.pop(), found).items():
                if stamp[0] != FOLDER and path in tracked:
                    found.stamps[path] = stamp
                elif stamp[0] == FOLDER and path in tracked_folders:
                    folders.append(path)
                else:
                    new[path] = stamp
        if not new:
            break
        for path in admit({path: stamp[0] == FOLDER for path, stamp in new.items()}):
            if len(os.fsencode(path)) > PATH_LIMIT:
                found.unreadable[path] = f"its path is longer than {PATH_LIMIT} bytes"
            elif new[path][0] == FOLDER:
                folders.append(path)
            else:
                found.stamps[path] = new[path]
    return found


def _list(root: Path, folder: str, found: Scan) -> dict[str, str]:
    try:
        stamps = stamps_in(root, folder)
    except OSError as error:
        if not folder:
            raise
        found.unreadable[folder] = f"it cannot be read ({error.strerror})"
        return {}
    stamps.pop(f"{folder}/.git" if folder else ".git", None)
    return stamps


def let_clock_tick(probe: Path) -> int:
    """Waits for the file system's coarse clock to move on, so that any later edit gets a new stamp.

    Returns a time in nanoseconds. Every change before the call has a change time up to it, and every change after the
    call has a greater one.
    """
    probe.touch()
    start = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == start:
        time.sleep(0.001)
        probe.touch()
    probe.unlink()
    return start


def read(path: Path, file: File) -> BinaryIO:
    """Opens the content that git would store for the file. For a symlink, that is its target's name."""
    if file.mode == SYMLINK:
        return io.BytesIO(os.readlink(os.fsencode(path)))  # noqa: PTH115 (a Path would tidy the target)
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def read_plain(path: Path, most_bytes: int) -> bytes | None:
    """The start of a regular file. Returns None if it is missing, forbidden, a link or any other kind of file."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return None
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(min(most_bytes, os.fstat(file.fileno()).st_size))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
            return None
        raise


def digest(path: Path, file: File, algorithm: str, *, as_blob: bool = True) -> str:
    """Returns git's blob id for the file's bytes, with no filter applied, or their plain hash if `as_blob` is false."""
    hasher = hashlib.new(algorithm, b"blob %d\0" % file.size if as_blob else b"")
    with read(path, file) as content:
        while chunk := content.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()
