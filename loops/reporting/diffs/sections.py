"""A patch as a section of a page: which files it shows, in which order, and how much of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from django.urls import reverse

from loops.reporting.diffs import contents, syntax, tables
from loops.reporting.diffs.lines import NO_COLOURS, FileColours, Line, start_deadline
from loops.reporting.diffs.patches import File, split_files
from loops.reporting.diffs.sources import Source

MAX_FILES = 200
MAX_LEFT_OUT = 50
# How many lines a page shows before the reader asks for more: in all, and of one file.
PAGE_LINES, FILE_LINES = 2000, 500
EAGER_BYTES = 64 * 1024
# A small change comes with its colours. The page's script asks for those of a larger one as its files come into view.
COLOURED_FILES, COLOURED_LINES, COLOURING_SECONDS = 5, 600, 1.0


class Table(NamedTuple):
    file: File
    # Empty if the file's lines are loaded on demand.
    lines: list[Line]
    lacks_colours: bool = False


@dataclass(frozen=True)
class Diff:
    source: Source
    shown: list[Table]
    # How many more files the patch has.
    not_shown: int
    # Set if some file has lines beyond its hunks, and this host cannot show them.
    lacks_context: bool
    # The first paths that the agent left and the commit does not have, and how many more there are.
    left_out: Sequence[str]
    more_left_out: int

    def link_to(self, path: str, line: int = 0) -> str:
        """Returns the address of a line of the new version in a diff against the base, or "" if it lacks the path.

        It is an anchor if the line is on the page, and otherwise the file's own page. Line 0 stands for the file.
        """
        table = next((each for each in reversed(self.shown) if each.file.path == path), None)
        if table and not line:
            return f"#file-{table.file.index}"
        if table and any(row.new == line for row in table.lines):
            return f"#{line_anchor(table.file, line)}"
        file = table.file if table else next((each for each in self._files if each.path == path), None)
        if file is None:
            return ""
        address = reverse("artifact-context", args=[self.source.artifact.pk, file.index])
        return f"{address}?from={line}#line-{line}" if line else address

    @cached_property
    def _files(self) -> list[File]:
        return split_files(self.source.patch)


def line_anchor(file: File, line: int) -> str:
    """Returns the id of a line's row in the diff against the base."""
    return f"file-{file.index}-L{line}"


def build_diff(source: Source, protected: Mapping[str, str], left_out: Sequence[str] = ()) -> Diff:
    """Lays out a patch. The files for which `protected` gives a reason come first, and then tests."""
    marked = (
        replace(file, protected=next(filter(None, map(protected.get, file.paths)), ""))
        for file in split_files(source.patch)
    )
    files = sorted(marked, key=lambda file: (not file.protected, not file.is_test))
    opened = _choose_opened(files[:MAX_FILES])
    colours = _colour_if_small(source, list(opened.values()))
    has_gaps = any(not file.is_whole for file in opened.values())
    can_expand = has_gaps and contents.has_base(source.artifact)
    deadline, shown = start_deadline(), []
    for file in files[:MAX_FILES]:
        if file.index not in opened:
            shown.append(Table(file, []))
            continue
        lines = tables.render_hunks(file, range(FILE_LINES), colours.get(file.index, NO_COLOURS), deadline, can_expand)
        lacks_colours = file.index not in colours and syntax.has_lexer(file)
        shown.append(Table(file, list(lines), lacks_colours))
    named = left_out[:MAX_LEFT_OUT]
    return Diff(source, shown, len(files) - len(shown), has_gaps and not can_expand, named, len(left_out) - len(named))


def _choose_opened(files: Sequence[File]) -> dict[int, File]:
    """The files whose lines the page has room for, by their indexes."""
    opened, room = {}, PAGE_LINES
    for file in files:
        size = file.body.count(b"\n")
        if 0 < len(file.body) <= EAGER_BYTES and size <= min(room, FILE_LINES):
            opened[file.index] = file
            room -= size
    return opened


def _colour_if_small(source: Source, opened: Sequence[File]) -> dict[int, FileColours]:
    files = [file for file in opened if syntax.has_lexer(file)]
    if len(files) > COLOURED_FILES or sum(file.hunks[-1].new.stop for file in files) > COLOURED_LINES:
        return {}
    return syntax.find_colours(files, contents.read_versions(source.artifact, files), COLOURING_SECONDS)
