"""Learns which of a checkout's files a command depends on, by watching what it opens."""

import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from loops.git.files import FOLDER, SPECIAL, File, folders_of, read, stamp_of
from loops.git.stores import SYMLINK, Entry

WORD = re.compile(r"[\w.+@-]+")
LARGEST_SCRIPT = 64 * 1024


@dataclass
class Readings:
    files: list[str] = field(default_factory=list)
    # Those that it listed or opened a file in. It may have looked there for a name that was absent.
    folders: list[str] = field(default_factory=list)
    # Those in the small files that it opened. A script of its may have looked for a file or folder of such a name.
    words: list[str] = field(default_factory=list)
    # False if it could not be watched, or asked git, which knows every file.
    is_complete: bool = False

    def are_touched(self, paths: set[str], old: Mapping[str, Entry], new: Mapping[str, Entry], script: str) -> bool:
        """Whether the script could do anything else among the new entries, which differ from the old at these paths."""
        if not paths:
            return False
        if not self.is_complete or not paths.isdisjoint(self.files):
            return True
        named = {*WORD.findall(script)}
        if not named.isdisjoint(map(posixpath.basename, paths)):
            return True
        sides = {path: [entries[path] for entries in (old, new) if path in entries] for path in paths}
        # Following a link opens only its target, and a program such as tar does not open an empty file.
        if any(any(each.mode == SYMLINK for each in both) or _is_filled_or_emptied(both) for both in sides.values()):
            return True
        reshaped = {path for path, both in sides.items() if len(both) == 1 or both[0].mode != both[1].mode}
        reshaped |= folders_of(reshaped) - (folders_of(old) & folders_of(new)) if reshaped else set()
        may_be_sought = not named.union(self.words).isdisjoint(map(posixpath.basename, reshaped))
        return may_be_sought or not {*map(posixpath.dirname, reshaped)}.isdisjoint(self.folders)


def _is_filled_or_emptied(both: list[Entry]) -> bool:
    return len({bool(entry.size) for entry in both}) > 1


def _words_in(files: Iterable[Path]) -> list[str]:
    words: set[str] = set()
    for path in files:
        with suppress(OSError):
            stamp = stamp_of(path.lstat())
            if stamp[0] != FOLDER and (file := File.of(stamp)).mode != SPECIAL and file.size <= LARGEST_SCRIPT:
                with read(path, file) as content:
                    words.update(WORD.findall(content.read().decode(errors="replace")))
    return list(words)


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
            readings.words = _words_in(checkout / path for path in readings.files)
            overflowed = any(each.mask & flags.Q_OVERFLOW for each in events)
            readings.is_complete = not overflowed and all(watched[wd] != ".git" for wd, _ in files)
    finally:
        if watcher:
            watcher.close()
