"""Gives a sandbox a home folder that looks like the operator's, and whose writes stay in the run's private folder.

An overlay mount cannot do this: older versions of bubblewrap have none, and the kernel refuses one whose upper layer
lies inside the lower, as Looptower's own home usually does. So a folder of the run's own stands in for the home. The
folders where tools keep their state are *opened*: they are made in the stand-in, with copies of their small files.
Everything else is mounted into the stand-in read-only, at its usual path.
"""

import hashlib
import os
import shutil
import stat
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from harnesses.protocol import run_folder
from harnesses.sandbox.mounts import Kind, Mounts, prepare_mount_point

# The folders in which many tools each keep a folder. They are opened first, as is the home itself.
SHARED_FOLDERS = (".config", ".cache", ".local", ".local/bin", ".local/lib", ".local/share", ".local/state")
# Each copy and each mount adds to the time that a run takes to start, which these limits bound.
MAX_SHARED_FOLDER_ENTRIES = 1000
MAX_TOOL_FOLDER_ENTRIES = 50
MAX_OPENED_ENTRIES = 1000
MAX_MOUNTS = 100
MAX_COPIED_BYTES = 64 * 1024


@dataclass
class Layout:
    """What the stand-in takes from the operator's home. Paths are relative to the home."""

    opened: list[str] = field(default_factory=list)
    # The files and links to copy, each with a stamp that changes when the original does.
    copied: dict[str, str] = field(default_factory=dict)
    mounted: list[str] = field(default_factory=list)
    # What was masked for this run or for an earlier one with the same private folder.
    masked: list[str] = field(default_factory=list)


def add_to_mounts(mounts: Mounts, home: Path, private: Path, programs: Collection[Path]) -> None:
    """Adds the run's own home to mounts that are otherwise complete. The files among `programs` stay read-only."""
    home = Path(os.path.realpath(home))
    kind = mounts.rule_for(home)[1]
    if home == home.parent or not os.access(home, os.R_OK | os.X_OK) or kind not in (Kind.READ, Kind.MASKED):
        return
    stand_in = private / "homes" / hashlib.sha256(os.fsencode(home)).hexdigest()[:12]
    stand_in.mkdir(parents=True, exist_ok=True)
    stand_in.chmod(0o700)
    if kind is Kind.READ:
        record = stand_in.with_suffix(".json")
        before = Layout(**run_folder.read(record) or {})
        layout = _Planner(mounts, home, before, programs).plan()
        if layout is None:
            return
        if layout != before:
            _update(stand_in, home, before, layout)
            run_folder.write(record, vars(layout))
        for name in layout.mounted:
            mounts.set(home / name, Kind.READ)
    # The operator's git settings are never shown, so the run may have its own in their place.
    if mounts.rules.get(home / ".gitconfig", (None,))[0] is Kind.REPLACED:
        del mounts.rules[home / ".gitconfig"]
    mounts.set(home, Kind.HOME, stand_in)


class _Planner:
    """Decides, nearest to the home first, which folders are opened."""

    def __init__(self, mounts: Mounts, home: Path, before: Layout, programs: Collection[Path]) -> None:
        self._home = home
        rules = {str(path.relative_to(home)): rule[0] for path, rule in mounts.rules.items() if home in path.parents}
        masked = {*before.masked, *(name for name, kind in rules.items() if kind is Kind.MASKED)}
        self._left_alone = {*rules, ".gitconfig"}
        # No earlier run may get to change a program that this one names, or the files of a hidden check.
        real_programs = (path.resolve() for path in programs if os.path.isfile(path))  # noqa: PTH113 (never raises)
        self._read_only = masked | {str(path.relative_to(home)) for path in real_programs if home in path.parents}
        # An opened folder stays so, or a mount would cover what an earlier run wrote there.
        self._opened_before = set(before.opened)
        self._layout = Layout(masked=sorted(masked))
        self._waiting: deque[str] = deque()
        self._entries_opened = 0

    def plan(self) -> Layout | None:
        """Returns the layout, or None if the home itself cannot be read or has too many entries to be opened."""
        entries = self._list("", MAX_SHARED_FOLDER_ENTRIES)
        if entries is None:
            return None
        self._open("", entries)
        while self._waiting:
            folder = self._waiting.popleft()
            entries = self._entries_to_open(folder)
            if entries is None:
                self._layout.mounted.append(folder)
            else:
                self._layout.opened.append(folder)
                self._open(folder, entries)
        return self._layout

    def _entries_to_open(self, folder: str) -> list[os.DirEntry[str]] | None:
        """Returns the folder's entries if it is to be opened, or None if it is to be mounted read-only."""
        if folder in SHARED_FOLDERS or folder in self._opened_before:
            return self._list(folder, MAX_SHARED_FOLDER_ENTRIES)
        if not folder.startswith(".") or self._entries_opened >= MAX_OPENED_ENTRIES:
            return None
        is_tool_folder = folder.rpartition("/")[0] in ("", *SHARED_FOLDERS)
        if (is_tool_folder and len(self._layout.mounted) + len(self._waiting) < MAX_MOUNTS) or self._is_small(folder):
            return self._list(folder, MAX_TOOL_FOLDER_ENTRIES)
        return None

    def _is_small(self, folder: str) -> bool:
        """Whether all that is below the folder can be copied."""
        unread, left = [folder], MAX_TOOL_FOLDER_ENTRIES
        while unread:
            current = unread.pop()
            entries = self._list(current, left)
            if entries is None:
                return False
            left -= len(entries)
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    unread.append(f"{current}/{entry.name}")
                elif not _stamp_for_copy(entry):
                    return False
        return True

    def _open(self, folder: str, entries: list[os.DirEntry[str]]) -> None:
        self._entries_opened += len(entries)
        for entry in entries:
            name = f"{folder}/{entry.name}" if folder else entry.name
            if name in self._left_alone:
                continue
            if name in self._read_only and not entry.is_symlink():
                self._layout.mounted.append(name)
            elif name in SHARED_FOLDERS and entry.is_dir(follow_symlinks=False):
                self._waiting.appendleft(name)
            elif entry.is_dir(follow_symlinks=False):
                self._waiting.append(name)
            elif stamp := _stamp_for_copy(entry):
                self._layout.copied[name] = stamp
            elif entry.is_file(follow_symlinks=False):
                self._layout.mounted.append(name)

    def _list(self, folder: str, most: int) -> list[os.DirEntry[str]] | None:
        """Returns the folder's entries by name, or None if it has more than `most` or cannot be read."""
        try:
            with os.scandir(self._home / folder) as listing:
                entries = list(islice(listing, most + 1))
        except OSError:
            return None
        return sorted(entries, key=lambda entry: entry.name) if len(entries) <= most else None


def _stamp_for_copy(entry: os.DirEntry[str]) -> str:
    """Returns the inode, size and change time of a link or a small file, or "" for an entry that is not copied."""
    with suppress(OSError):
        status = entry.stat(follow_symlinks=False)
        if entry.is_symlink() or (stat.S_ISREG(status.st_mode) and status.st_size <= MAX_COPIED_BYTES):
            return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    return ""


def _update(stand_in: Path, home: Path, before: Layout, layout: Layout) -> None:
    """Brings in what changed in the operator's home since the last run. What a run changed is otherwise kept.

    A run can have left links in the stand-in, so the way to each path is cleared before anything is written there.
    """
    for name in before.copied.keys() - layout.copied.keys():
        prepare_mount_point(stand_in, Path(name), is_folder=False)
    for name in sorted({*layout.opened} - {*before.opened}):
        prepare_mount_point(stand_in, Path(name), is_folder=True)
        (stand_in / name).mkdir(parents=True, exist_ok=True)
    for name, stamp in layout.copied.items():
        if before.copied.get(name) != stamp:
            prepare_mount_point(stand_in, Path(name), is_folder=False)
            (stand_in / name).parent.mkdir(parents=True, exist_ok=True)
            # The original may be gone by now, or be another user's.
            with suppress(FileNotFoundError, PermissionError):
                shutil.copy2(home / name, stand_in / name, follow_symlinks=False)
