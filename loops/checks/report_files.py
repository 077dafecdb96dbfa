"""Finds, opens and deletes the reports that a check writes.

This runs outside the sandbox on a folder that untrusted code wrote, so each name is opened relative to its folder's
descriptor and no link is followed.
"""

import os
import re
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAX_REPORTS = 20_000
MAX_DEPTH = 64

# The names of source files, which `clear` refuses to delete.
SOURCE = re.compile(r"(^pom\.xml|\.(py|[cm]?[jt]sx?|go|rs|java|kt|rb|c|h|sh|md|toml|json|ya?ml))$")


class BadReport(Exception):
    """A report is missing, unreadable or not allowed. The message is a sentence that names it and the cause."""


class ReportKind(NamedTuple):
    """One kind of report."""

    # The word before "report" in messages, such as "JUnit".
    name: str
    # Takes the start of a file, and returns whether the file is not a report of this kind.
    is_something_else: Callable[[bytes], bool]


def clear(checkout: Path, pattern: str, kind: ReportKind) -> None:
    """Deletes the reports that are already there. Raises BadReport."""
    with find(checkout, pattern, kind) as matches:
        for match in matches:
            if match.regular and _is_source(match, pattern, kind):
                raise BadReport(f"The {kind.name} pattern {pattern} matches {match.path}, which is not a report.")
    with find(checkout, pattern, kind) as matches:
        for match in matches:
            os.unlink(match.name, dir_fd=match.folder)


class Match(NamedTuple):
    """A file that the pattern matches. `regular` is false for a link or a special file."""

    # The descriptor of the file's folder. It stays open only until the next match is taken.
    folder: int
    name: str
    path: str
    regular: bool


@contextmanager
def find(checkout: Path, pattern: str, kind: ReportKind) -> Iterator[Iterator[Match]]:
    """Lists the files that match the pattern. A file error inside the block becomes BadReport."""
    if {"", ".", "..", ".git"} & set(pattern.split("/")):
        raise BadReport(f"The {kind.name} report {pattern} must be inside the checkout.")

    def limited(matches: Iterator[Match]) -> Iterator[Match]:
        yield from islice(matches, MAX_REPORTS)
        if next(matches, None):
            raise BadReport(f"The {kind.name} pattern {pattern} matches more than {MAX_REPORTS:,} files.")

    try:
        with closing(_walk(pattern, kind, None, str(checkout), "", {0})) as matches:
            yield limited(matches)
    except OSError as error:
        raise BadReport(f"The {kind.name} report {pattern} cannot be reached: {error.strerror}.") from None


def _walk(
    pattern: str, kind: ReportKind, parent: int | None, name: str, prefix: str, steps: set[int]
) -> Generator[Match, None, None]:
    """Yields the matches in one folder and below it.

    `steps` are the indexes of the pattern's parts that a name in this folder may match. Following all of them at once
    means that no folder is listed twice.
    """
    parts = pattern.split("/")
    if prefix.count("/") > MAX_DEPTH:
        raise BadReport(f"The {kind.name} pattern {pattern} reaches more than {MAX_DEPTH} folders deep.")
    for step, part in enumerate(parts[:-1]):
        if step in steps and part == "**":
            steps.add(step + 1)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = prefix + entry.name.encode(errors="replace").decode()
            named = {step for step in steps if parts[step] == entry.name}
            unsearched = entry.name in (".git", "node_modules")
            hits = named | {step for step in steps if not unsearched and fnmatchcase(entry.name, parts[step])}
            if entry.is_dir(follow_symlinks=False):
                if len(parts) - 1 in named:
                    raise BadReport(f"The {kind.name} report {path} is a folder.")
                # `**` can match further folders, and any other part is used up by this one.
                inner = {step if parts[step] == "**" else step + 1 for step in hits} - {len(parts)}
                if inner:
                    yield from _walk(pattern, kind, folder, entry.name, path + "/", inner)
            elif len(parts) - 1 in hits:
                yield Match(folder, entry.name, path, entry.is_file(follow_symlinks=False))
            elif named and entry.is_symlink():
                raise BadReport(f"The {kind.name} report {pattern} is behind the symbolic link {path}.")
    finally:
        os.close(folder)


@contextmanager
def open_report(match: Match, kind: ReportKind) -> Iterator[BinaryIO]:
    """Opens a matched file. Raises BadReport unless it is a regular file."""
    if match.regular:
        # The flags and the second look cover a file that was swapped after its folder was listed.
        descriptor = os.open(match.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=match.folder)
        with os.fdopen(descriptor, "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                yield file
                return
    raise BadReport(f"The {kind.name} report {match.path} is not a regular file.")


def _is_source(match: Match, pattern: str, kind: ReportKind) -> bool:
    """Tells source from a report by its name or, if the pattern takes any name, by how it starts."""
    if SOURCE.search(match.name):
        return True
    if pattern.rpartition("/")[2].startswith("*."):
        with open_report(match, kind) as file:
            return kind.is_something_else(file.read(2**16))
    return False
