"""Reads a git patch. Only the files that are shown are parsed, so a huge patch opens quickly."""

import codecs
import io
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from unidiff.patch import PatchSet

MAX_PATCH_BYTES = 4 * 1024 * 1024
# Git puts this many unchanged lines around a change, where the file has them.
CONTEXT_LINES = 3

TEST_PATH = re.compile(r"(?:^|[/._-])(?:tests?|specs?|conftest)[/._-]", re.IGNORECASE)
KINDS = {"+": "added", "-": "removed", " ": "context"}


class PatchLine(NamedTuple):
    # `added`, `removed` or `context`.
    kind: str
    # Bytes that are not UTF-8 are kept as surrogates.
    text: str
    # A line feed, a carriage return with a line feed, or nothing at the end of a file.
    ending: str
    old: int | None = None
    new: int | None = None


class Hunk(NamedTuple):
    heading: str
    # The numbers of the lines that it covers in each version. An empty range starts at the line that follows.
    old: range
    new: range
    lines: list[PatchLine]


@dataclass(frozen=True)
class File:
    """One file's part of a patch."""

    index: int
    # The file's path, and then its old path if it was renamed. They are spelled as in a receipt.
    paths: list[str]
    # Whatever happened to it that its lines do not show.
    remarks: list[str]
    # Its hunks, as git wrote them.
    body: bytes
    # The ids of its content before and after the change. A version in which it does not exist has "".
    old_id: str
    new_id: str
    # Why it is protected, if its change is flagged.
    protected: str = ""

    @property
    def path(self) -> str:
        return self.paths[0]

    @property
    def added(self) -> int:
        return self.body.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.body.count(b"\n-")

    @property
    def is_test(self) -> bool:
        return bool(TEST_PATH.search(self.path))

    @property
    def too_large(self) -> bool:
        return len(self.body) > MAX_PATCH_BYTES

    @cached_property
    def usual_ending(self) -> str:
        """The line ending that most of the file's lines had before the change or, in a new file, have now."""
        if b"\r\n" not in self.body or self.too_large:
            return "\n"
        lines = self.body.split(b"\n")
        sample = [line for line in lines if line.startswith((b" ", b"-"))] or lines[1:-1]
        return "\r\n" if 2 * sum(line.endswith(b"\r") for line in sample) > len(sample) else "\n"

    @property
    def is_crlf(self) -> bool:
        return self.usual_ending == "\r\n"

    @cached_property
    def hunks(self) -> list[Hunk]:
        if not self.body or self.too_large:
            return []
        # Only a line feed ends a line of a patch. The names are stand-ins, since unidiff misreads some of git's.
        source = io.StringIO("--- a\n+++ b\n" + decode(self.body), newline="\n")
        hunks = []
        for hunk in PatchSet(source)[0]:
            lines: list[PatchLine] = []
            for line in hunk:
                if kind := KINDS.get(line.line_type):
                    lines.append(PatchLine(kind, *split_ending(line.value), line.source_line_no, line.target_line_no))
                else:
                    # Git says that the line before has no line feed. A carriage return there is part of its text.
                    last = lines.pop()
                    lines.append(last._replace(text=last.text + last.ending[:-1], ending=""))
            old, new = (hunk.source_start, hunk.source_length), (hunk.target_start, hunk.target_length)
            heading = f"@@ -{old[0]},{old[1]} +{new[0]},{new[1]} @@ {hunk.section_header}"
            hunks.append(Hunk(heading, _covered(*old), _covered(*new), lines))
        return hunks

    @property
    def may_go_on(self) -> bool:
        """Whether the file may have lines below its last hunk. The patch alone cannot always tell."""
        last = self.hunks[-1].lines[-CONTEXT_LINES:]
        return len(last) == CONTEXT_LINES and all(line.kind == "context" and line.ending for line in last)

    @property
    def is_whole(self) -> bool:
        """Whether its hunks hold every line of both versions."""
        return len(self.hunks) == 1 and self.hunks[0].new.start == 1 and not self.may_go_on


def decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def split_lines(text: str) -> list[str]:
    """Splits a text as git does, at line feeds only. Each line keeps its ending."""
    return io.StringIO(text, newline="\n").readlines()


def split_ending(line: str) -> tuple[str, str]:
    """Splits a line into its text and its ending."""
    if line.endswith("\r\n"):
        return line[:-2], "\r\n"
    if line.endswith("\n"):
        return line[:-1], "\n"
    return line, ""


def split_files(patch: bytes) -> list[File]:
    # Each line of a file's content has a prefix, so none can pass for this header.
    starts = [0, *(found.start() + 1 for found in re.finditer(rb"\ndiff --git ", patch)), len(patch)]
    return [_file(index, patch[start:end]) for index, (start, end) in enumerate(pairwise(starts)) if start < end]


def _covered(start: int, length: int) -> range:
    """Returns the line numbers that a hunk covers. Git gives an empty range the number of the line before it."""
    return range(start, start + length) if length else range(start + 1, start + 1)


def _file(index: int, section: bytes) -> File:
    end = re.search(rb"\n(?=@@ |GIT binary patch\n)|\Z", section)
    assert end is not None
    header, body = section[: end.start()], section[end.end() :]
    fields = dict(
        re.findall(rb"(?m)^(diff --git|index|rename (?:from|to)|(?:old|new|new file|deleted file) mode) (.*)", header)
    )
    # Unless it was renamed, the first line gives the same name twice.
    twice = fields[b"diff --git"]
    path = _name(fields[b"rename to"]) if b"rename to" in fields else _name(twice[: len(twice) // 2])[2:]
    paths = [path, _name(fields[b"rename from"])] if b"rename from" in fields else [path]
    old_id, _, new_id = fields.get(b"index", b"").decode().partition(" ")[0].partition("..")
    ids = [each if each.strip("0") else "" for each in (old_id, new_id)]
    if body.startswith(b"GIT binary patch"):
        return File(index, paths, [*_remarks(fields), "binary"], b"", *ids)
    return File(index, paths, _remarks(fields), body, *ids)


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
    """Decodes a file's name in a patch, where git quotes an unusual one as a C string."""
    name = codecs.escape_decode(written[1:-1])[0] if written.startswith(b'"') else written
    return name.decode(errors="backslashreplace")
