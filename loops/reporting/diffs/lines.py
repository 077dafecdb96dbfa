"""Turns the lines of a hunk into the rows of a table, so that no two lines that differ look the same."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from django.utils.safestring import SafeString

from loops.reporting.diffs import characters, markup, words
from loops.reporting.diffs.characters import Span
from loops.reporting.diffs.patches import PatchLine

# The processor time that one request spends on finding changed words exactly. After that they are found roughly.
WORD_SECONDS = 0.3


class Line(NamedTuple):
    """One row of a diff's table."""

    # `added`, `removed` or `context` for a line of the file, `hunk` for a heading, or `remark`.
    kind: str
    html: SafeString
    old: int | None = None
    new: int | None = None
    # The numbers, in the new version, of the unchanged lines that can be shown in place of a heading.
    gap: "Gap | None" = None

    @classmethod
    def remark(cls, text: str) -> "Line":
        return cls("remark", SafeString(markup.render_line(text)))


class Gap(NamedTuple):
    """Unchanged lines that are not shown, by their numbers in the new version."""

    first: int
    # None if they reach the end of the file.
    last: int | None


class FileColours(NamedTuple):
    """The colours of each version's lines, by their numbers."""

    old: Mapping[int, markup.Colours]
    new: Mapping[int, markup.Colours]


NO_COLOURS = FileColours({}, {})


class _Marks(NamedTuple):
    changed: Sequence[Span] = ()
    spaces: Sequence[Span] = ()
    codes: Sequence[Span] = ()
    has_changed_ending: bool = False


def start_deadline() -> float:
    """The `time.thread_time` until which changed words are found exactly."""
    return time.thread_time() + WORD_SECONDS


def render_heading(text: str, gap: Gap | None = None) -> Line:
    return Line("hunk", SafeString(markup.render_line(text)), gap=gap)


def render_lines(
    lines: Sequence[PatchLine], ending: str, deadline: float, colours: FileColours = NO_COLOURS
) -> Iterator[Line]:
    """The rows of consecutive lines, in a file whose lines usually have that ending. Only the other one is marked."""
    for is_context, group in groupby(lines, lambda line: line.kind == "context"):
        block = list(group)
        marks = {} if is_context else _mark_changes(block, deadline)
        for at, line in enumerate(block):
            changed, spaces, codes, has_changed_ending = marks.get(at, _Marks())
            if line.kind == "added" and line.text.endswith((" ", "\t")):
                spaces = [*spaces, (len(line.text.rstrip(" \t")), len(line.text))]
            tokens = colours.new.get(line.new, ()) if line.new else colours.old.get(line.old or 0, ())
            html = markup.render_line(line.text, tokens, changed, spaces, codes)
            if line.ending and (has_changed_ending or line.ending != ending):
                html += markup.render_ending(line.ending)
            yield Line(line.kind, SafeString(html), line.old, line.new)
            if not line.ending:
                yield Line.remark("No newline at end of file")


def _mark_changes(block: Sequence[PatchLine], deadline: float) -> dict[int, _Marks]:
    """What to mark in a block of removed lines and the added ones after them, by each line's place in the block."""
    removed = [line.text for line in block if line.kind == "removed"]
    added = [line.text for line in block if line.kind == "added"]
    marks = {}
    for old_at, new_at in words.pair_lines(removed, added, deadline):
        old, new = block[old_at], block[len(removed) + new_at]
        changes = words.find_changes(old.text, new.text, deadline)
        has_changed_ending = bool(old.ending and new.ending) and old.ending != new.ending
        old_spans, new_spans = [each.old for each in changes], [each.new for each in changes]
        marks[old_at] = _mark_side(old.text, old_spans, new.text, new_spans, has_changed_ending)
        marks[len(removed) + new_at] = _mark_side(new.text, new_spans, old.text, old_spans, has_changed_ending)
    return marks


def _mark_side(text: str, spans: list[Span], other: str, other_spans: list[Span], has_changed_ending: bool) -> _Marks:
    """The marks of one line of a pair. A change that could not be seen otherwise is spelled out."""
    spaces: list[Span] = []
    codes: list[Span] = []
    for (first, last), (other_first, other_last) in zip(spans, other_spans, strict=True):
        part = text[first:last][: markup.LONGEST_SHOWN]
        other_part = other[other_first:other_last][: markup.LONGEST_SHOWN]
        if part.split() == other_part.split() or not part.strip():
            spaces += [(first + at, first + at + 1) for at, each in enumerate(part) if each in " \t"]
        codes += [(first + start, first + end) for start, end in characters.find_disguised(part, other_part)]
    return _Marks(spans, spaces, codes, has_changed_ending)
