"""Reads a git patch for display. Only the files that are shown are parsed, so a huge patch opens quickly."""

import codecs
import difflib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from unidiff.patch import PatchSet

from loops.models import Artifact, Delta

MOST_FILES = 200
MOST_LEFT_OUT = 50
# What a page shows unasked, in all and of one file; and what one request for more adds.
PAGE_LINES, FILE_LINES, MORE_LINES = 2000, 500, 2000
UNASKED_BYTES, LARGEST_BYTES = 64 * 1024, 4 * 1024 * 1024

TEST_PATH = re.compile(r"(?:^|[/._-])(?:tests?|specs?|conftest)[/._-]", re.IGNORECASE)
KINDS = {"+": "added", "-": "removed", " ": "context", "\\": "remark"}
# Past this many lines, finding the smallest difference can take minutes.
MOST_COMPARED = 3000


class Line(NamedTuple):
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass(frozen=True)
class File:
    index: int
    # As a receipt spells them: its path, and then its old one if it was renamed.
    paths: list[str]
    # Whatever happened to it that its lines do not show.
    remarks: list[str]
    hunks: bytes
    # Why it is protected, if its change is flagged.
    protected: str = ""

    @property
    def path(self) -> str:
        return self.paths[0]

    @property
    def added(self) -> int:
        return self.hunks.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.hunks.count(b"\n-")

    @property
    def is_test(self) -> bool:
        return bool(TEST_PATH.search(self.path))

    @property
    def too_large(self) -> bool:
        return len(self.hunks) > LARGEST_BYTES

    def lines(self) -> list[Line]:
        if not self.hunks or self.too_large:
            return []
        # Only a line feed ends a line of a patch. The names are stand-ins, since unidiff misreads some of git's.
        source = io.StringIO("--- a\n+++ b\n" + self.hunks.decode(errors="replace"), newline="\n")
        lines = []
        for hunk in PatchSet(source)[0]:
            ranges = f"-{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length}"
            lines.append(Line("hunk", f"@@ {ranges} @@ {hunk.section_header}"))
            lines += [
                Line(KINDS[line.line_type], line.value.rstrip("\r\n"), line.source_line_no, line.target_line_no)
                for line in hunk
            ]
        return lines


@dataclass(frozen=True)
class Diff:
    artifact: Artifact
    # Set if it shows one iteration's changes, and not the whole artifact's.
    delta: Delta | None
    # Each file with its lines, or with none if they load on demand.
    shown: list[tuple[File, list[Line]]]
    # How many more files the patch has.
    not_shown: int
    # The first paths that the agent left and the commit does not have, and how many more there are.
    left_out: Sequence[str]
    more_left_out: int

    @property
    def changes(self) -> Artifact | Delta:
        return self.delta or self.artifact


def of(
    artifact: Artifact, protected: Mapping[str, str], delta: Delta | None = None, left_out: Sequence[str] = ()
) -> Diff:
    """`protected` gives a reason by path. Those files come first, then tests: they decide what a pass is worth."""
    marked = (
        replace(file, protected=next(filter(None, map(protected.get, file.paths)), ""))
        for file in files((delta or artifact).patch)
    )
    found = sorted(marked, key=lambda file: (not file.protected, not file.is_test))
    shown, room = [], PAGE_LINES
    for file in found[:MOST_FILES]:
        fits = len(file.hunks) <= UNASKED_BYTES and file.hunks.count(b"\n") <= min(room, FILE_LINES)
        lines = file.lines() if fits else []
        room -= len(lines)
        shown.append((file, lines))
    named = left_out[:MOST_LEFT_OUT]
    return Diff(artifact, delta, shown, len(found) - len(shown), named, len(left_out) - len(named))


def files(patch: bytes) -> list[File]:
    # Each line of a file's content has a prefix, so none can pass for this header.
    starts = [0, *(found.start() + 1 for found in re.finditer(rb"\ndiff --git ", patch)), len(patch)]
    return [_file(index, patch[start:end]) for index, (start, end) in enumerate(pairwise(starts)) if start < end]


def _file(index: int, section: bytes) -> File:
    end = re.search(rb"\n(?=@@ |GIT binary patch\n)|\Z", section)
    assert end is not None
    header, body = section[: end.start()], section[end.end() :]
    fields = dict(
        re.findall(rb"(?m)^(diff --git|rename (?:from|to)|(?:old|new|new file|deleted file) mode) (.*)", header)
    )
    # Unless it was renamed, the first line gives the same name twice.
    twice = fields[b"diff --git"]
    path = _name(fields[b"rename to"]) if b"rename to" in fields else _name(twice[: len(twice) // 2])[2:]
    binary = body.startswith(b"GIT binary patch")
    paths = [path, _name(fields[b"rename from"])] if b"rename from" in fields else [path]
    return File(index, paths, _remarks(fields) + (["binary"] if binary else []), b"" if binary else body)


def _remarks(fields: dict[bytes, bytes]) -> list[str]:
    remarks = []
    if mode := fields.get(b"new file mode"):
        remarks.append({b"120000": "new symbolic link", b"100755": "new executable file"}.get(mode, "new file"))
    if b"deleted file mode" in fields:
        remarks.append("deleted")
    if b"rename from" in fields:
        remarks.append(f"renamed from {_name(fields[b'rename from'])}")
    if b"new mode" in fields:
        remarks.append(f"mode {fields[b'old mode'].decode()} → {fields[b'new mode'].decode()}")
    return remarks


def _name(written: bytes) -> str:
    """git quotes an unusual name as C does."""
    name = codecs.escape_decode(written[1:-1])[0] if written.startswith(b'"') else written
    return name.decode(errors="backslashreplace")


def compare(old: str, new: str) -> Iterator[Line]:
    before, after = old.splitlines()[:MOST_COMPARED], new.splitlines()[:MOST_COMPARED]
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes():
        yield Line("hunk", f"From line {group[0][3] + 1}")
        for tag, start, end, new_start, new_end in group:
            if tag == "equal":
                yield from (Line("context", before[at], at + 1, new_start + at - start + 1) for at in range(start, end))
            else:
                yield from (Line("removed", before[at], at + 1) for at in range(start, end))
                yield from (Line("added", after[at], None, at + 1) for at in range(new_start, new_end))
    if MOST_COMPARED in (len(before), len(after)):
        yield Line("remark", f"Only the first {MOST_COMPARED:,} lines are compared.")
