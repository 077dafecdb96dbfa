"""Learns which of a checkout's files a command depends on, by watching what it opens."""

import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from loops.git.files import folders_of
from loops.git.stores import SYMLINK, Entry


@dataclass
class Readings:
    files: list[str] = field(default_factory=list)
    # Those that it listed or opened a file in. It may have looked there for a name that was absent.
    folders: list[str] = field(default_factory=list)
    # False if it could not be watched, or asked git, which knows every file.
    is_complete: bool = False

    def are_touched(self, paths: set[str], old: Mapping[str, Entry], new: Mapping[str, Entry], script: str) -> bool:
        """Whether the script could do anything else among the new entries, which differ from the old at these paths."""
        if not paths:
            return False
        if not self.is_complete or not paths.isdisjoint(self.files):
            return True
        if not {*map(posixpath.basename, paths)}.isdisjoint(re.findall(r"[\w.+@-]+", script)):
            return True
        # Following a link opens only its target.
        modes = {path: {entries[path].mode if path in entries else "" for entries in (old, new)} for path in paths}
        if any(SYMLINK in each for each in modes.values()):
            return True
        reshaped = [path for path in paths if len(modes[path]) > 1]
        lasting = folders_of(old) & folders_of(new) if reshaped else set()
        relisted = (folders_of(reshaped) - lasting) | {*reshaped}
        return not {*map(posixpath.dirname, relisted)}.isdisjoint(self.folders)


@contextmanager
def watching(checkout: Path, folders: Iterable[str]) -> Iterator[Readings]:
    """The readings are filled in at the end. Only Linux can tell, and only within its limits on inotify."""
    readings = Readings()
    if sys.platform != "linux":
        yield readings
        return
    from inotify_simple import INotify, flags

    watcher, watched = None, None
    try:
        with suppress(OSError):
            watcher, mask = INotify(), flags.OPEN | flags.ACCESS | flags.CREATE | flags.ONLYDIR
            watched = {watcher.add_watch(checkout / folder, mask): folder for folder in ("", ".git", *folders)}
        yield readings
        if watcher and watched:
            events = watcher.read(timeout=0)
            files = {(each.wd, each.name) for each in events if each.name and not each.mask & flags.ISDIR}
            made = {(each.wd, each.name) for each in events if each.mask & flags.CREATE}
            listed = {each.wd for each in events if each.mask & flags.ACCESS and not each.name}
            readings.files = [os.path.join(watched[wd], name) for wd, name in files - made]  # noqa: PTH118
            readings.folders = [watched[wd] for wd in listed | {wd for wd, _ in files - made}]
            overflowed = any(each.mask & flags.Q_OVERFLOW for each in events)
            readings.is_complete = not overflowed and all(watched[wd] != ".git" for wd, _ in files)
    finally:
        if watcher:
            watcher.close()
