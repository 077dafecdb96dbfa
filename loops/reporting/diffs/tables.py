"""The rows of one file's table: its hunks, the unchanged lines around them, or all of it."""

from collections.abc import Iterator

from loops.reporting.diffs.contents import Versions
from loops.reporting.diffs.lines import FileColours, Gap, Line, render_heading, render_lines
from loops.reporting.diffs.patches import File, PatchLine, split_ending


def count_rows(file: File) -> int:
    return sum(len(hunk.lines) + 1 for hunk in file.hunks)


def render_hunks(file: File, wanted: range, colours: FileColours, deadline: float, can_expand: bool) -> Iterator[Line]:
    """Some of the file's rows, where each hunk's heading counts as one. With `can_expand`, headings name their gaps."""
    ending, at, next_line = file.usual_ending, 0, 1
    for hunk in file.hunks:
        if at in wanted:
            has_gap = can_expand and hunk.new.start > next_line
            yield render_heading(hunk.heading, Gap(next_line, hunk.new.start - 1) if has_gap else None)
        at += 1
        if lines := hunk.lines[max(0, wanted.start - at) : max(0, wanted.stop - at)]:
            yield from render_lines(lines, ending, deadline, colours)
        at += len(hunk.lines)
        next_line = hunk.new.stop
    if at - 1 in wanted and can_expand and file.may_go_on:
        yield render_heading("", Gap(next_line, None))


def render_context(file: File, versions: Versions, gap: Gap, wanted: range, colours: FileColours) -> Iterator[Line]:
    """The rows that take a gap's place: the wanted lines of it, and a heading for whatever stays hidden."""
    following = next((hunk for hunk in file.hunks if hunk.new.start > gap.first), None)
    if wanted.start > gap.first:
        yield render_heading("", Gap(gap.first, wanted.start - 1))
    lines = [line for line in list_all_lines(file, versions) if line.kind == "context" and line.new in wanted]
    yield from render_lines(lines, file.usual_ending, 0, colours)
    if wanted.stop <= min(gap.last or len(versions.new), len(versions.new)):
        is_above_hunk = following and gap.last == following.new.start - 1
        yield render_heading(following.heading if following and is_above_hunk else "", Gap(wanted.stop, gap.last))


def list_all_lines(file: File, versions: Versions) -> list[PatchLine]:
    """Every line of the file, with the removed ones in their places."""

    def unchanged(numbers: range, shift: int) -> list[PatchLine]:
        return [PatchLine("context", *split_ending(versions.new[new - 1]), new + shift, new) for new in numbers]

    lines: list[PatchLine] = []
    next_line, shift = 1, 0
    for hunk in file.hunks:
        lines += unchanged(range(next_line, hunk.new.start), shift) + hunk.lines
        next_line, shift = hunk.new.stop, hunk.old.stop - hunk.new.stop
    return lines + unchanged(range(next_line, len(versions.new) + 1), shift)
