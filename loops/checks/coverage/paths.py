"""Matches the names in a coverage report with the paths of a commit. A name that fits two files matches neither."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from loops.checks.coverage.reports import Report

ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
INSTALLED = re.compile(r"(?:^|/)(?:site|dist)-packages/")
# A name or a path with more folders than this is matched only by its last ones.
MAX_FOLDERS = 32
# A name with which more paths than this end matches none of them.
MAX_CANDIDATES = 100


class Candidate(NamedTuple):
    """A file that a name may mean."""

    path: str
    # What must be assumed for that: the commit's folder to which a relative name is relative, or the absolute folder
    # that was the commit's root. None if nothing is assumed.
    base: str | None = None


class Locator:
    """Finds files in one commit. `roots` are the checkout's paths, and `modules` has each Go module's folder."""

    def __init__(self, paths: Collection[str], roots: Sequence[str], modules: Mapping[str, str]) -> None:
        self._paths, self._roots, self._modules = paths, roots, modules

    def locate(self, report: Report) -> dict[str, str]:
        """Returns the commit's path for each of the report's names that can mean only one file."""
        folders = list(_folders_above(report.path))
        spellings = {name: self._spellings(report, name) for name in report.records}
        found = {
            name: {one for each in names for one in self._inside(each, folders)} for name, names in spellings.items()
        }
        is_of_a_copy = not any(found.values())
        if is_of_a_copy:
            # The check ran in a copy of the checkout. Otherwise a file outside the checkout is somebody else's.
            found = {
                name: {one for each in names for one in self._in_a_copy(each)} for name, names in spellings.items()
            }
        base = _shared_base(found.values(), folders)
        if is_of_a_copy and base is None:
            return {}
        located = {}
        for name, candidates in found.items():
            paths = {each.path for each in candidates}
            if base is not None and not report.records[name].is_repeated:
                paths = {each.path for each in candidates if each.base in (None, base)}
            if len(paths) == 1:
                located[name] = paths.pop()
        return located

    def _spellings(self, report: Report, name: str) -> set[str]:
        """Returns the name joined to each source folder. One that is known to be in the checkout starts with `./`."""
        name = _with_slashes(name)
        if report.has_import_paths:
            for module in _folders_above(name):
                if module in self._modules:
                    return {posixpath.join(".", self._modules[module], name[len(module) + 1 :])}
        sources = [""] if ABSOLUTE.match(name) else [*map(_with_slashes, report.sources)] or [""]
        joined = {posixpath.normpath(posixpath.join(source, name)) for source in sources}
        return {
            next((f".{each[len(root) :]}" for root in self._roots if each.startswith(f"{root}/")), each)
            for each in joined
        }

    def _inside(self, name: str, folders: Sequence[str]) -> Iterator[Candidate]:
        """Yields the files that a name in the checkout, a relative name or that of an installed copy may mean."""
        if name.startswith("./") and name[2:] in self._paths:
            yield Candidate(name[2:])
        elif INSTALLED.search(name):
            module = INSTALLED.split(name)[-1]
            # A folder that is itself a package is not the root of what was installed.
            yield from (Candidate(path) for path, base in self._ending_in(module) if not self._is_package(base))
        elif name.startswith("../"):
            for folder in folders:
                if (path := posixpath.normpath(posixpath.join(folder, name))) in self._paths:
                    yield Candidate(path, folder)
        elif not name.startswith("./") and not ABSOLUTE.match(name):
            yield from self._ending_in(name)

    def _in_a_copy(self, name: str) -> Iterator[Candidate]:
        """Yields the files whose whole path is the end of an absolute name."""
        if ABSOLUTE.match(name) and not INSTALLED.search(name):
            for base, rest in _splits(name):
                if rest in self._paths and "/node_modules/" not in f"{base}/":
                    yield Candidate(rest, base)

    def _ending_in(self, name: str) -> Sequence[Candidate]:
        candidates = self._by_ending.get(name, ())
        return candidates if len(candidates) <= MAX_CANDIDATES else ()

    def _is_package(self, folder: str | None) -> bool:
        return bool(folder) and f"{folder}/__init__.py" in self._paths

    @cached_property
    def _by_ending(self) -> dict[str, list[Candidate]]:
        index = defaultdict(list)
        for path in self._paths:
            for base, rest in _splits(path):
                index[rest].append(Candidate(path, base))
        return index


def _shared_base(found: Collection[set[Candidate]], folders: Sequence[str]) -> str | None:
    """Returns the one base that fits all of a report's names, or None.

    Where several fit, only those count that hold the report itself, which are in `folders`.
    """
    each_name = [{each.base for each in candidates} for candidates in found]
    needed = [bases for bases in each_name if bases and None not in bases]
    shared = set.intersection(*needed) if needed else set()
    if len(shared) > 1:
        shared &= set(folders)
    return shared.pop() if len(shared) == 1 else None


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Yields each way to cut a path into a folder, which may be "", and the rest."""
    parts = path.rsplit("/", MAX_FOLDERS)
    for at in range(len(parts)):
        yield "/".join(parts[:at]), "/".join(parts[at:])


def _folders_above(path: str) -> Iterator[str]:
    """Yields the folders that hold the path, from the nearest to the root, which is ""."""
    return reversed([folder for folder, _ in _splits(path)])


def _with_slashes(name: str) -> str:
    name = name.replace("\\", "/")
    return unquote(name.removeprefix("file://")) if name.startswith("file://") else name
