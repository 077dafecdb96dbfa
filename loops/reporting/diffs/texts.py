"""Compares two texts that are in no repository, such as two revisions of a LOOP.md."""

import difflib
from collections.abc import Iterator

from loops.reporting.diffs.lines import Line, render_heading, render_lines, start_deadline
from loops.reporting.diffs.patches import Hunk, PatchLine, split_ending, split_lines

# Past this many lines, finding the smallest difference can take minutes.
MAX_COMPARED = 3000


def compare(old: str, new: str) -> Iterator[Line]:
    """The rows that show how one text became the other."""
    if not old.endswith("\n") and not new.endswith("\n"):
        # Typed text seldom ends with a line break, so its lack is worth a remark only where it is a change.
        old, new = _end_last_line(old), _end_last_line(new)
    before, after = split_lines(old), split_lines(new)
    hunks = list(_find_hunks(before[:MAX_COMPARED], after[:MAX_COMPARED]))
    sample, deadline = old or new, start_deadline()
    ending = "\r\n" if 2 * sample.count("\r\n") > sample.count("\n") else "\n"
    for hunk in hunks:
        yield render_heading(hunk.heading)
        yield from render_lines(hunk.lines, ending, deadline)
    if max(len(before), len(after)) > MAX_COMPARED:
        yield Line.remark(f"Only the first {MAX_COMPARED:,} lines are compared.")


def _end_last_line(text: str) -> str:
    """Ends the text as its line before the last one ends. A carriage return at its very end stays part of the line."""
    if not text:
        return text
    is_crlf = text.rpartition("\n")[0].endswith("\r") or text.endswith("\r")
    return text + ("\r\n" if is_crlf else "\n")


def _find_hunks(before: list[str], after: list[str]) -> Iterator[Hunk]:
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes():
        lines = []
        for tag, start, end, new_start, new_end in group:
            if tag == "equal":
                shift = new_start - start
                lines += [
                    PatchLine("context", *split_ending(before[at]), at + 1, at + shift + 1) for at in range(start, end)
                ]
            else:
                lines += [PatchLine("removed", *split_ending(before[at]), at + 1) for at in range(start, end)]
                lines += [
                    PatchLine("added", *split_ending(after[at]), None, at + 1) for at in range(new_start, new_end)
                ]
        old, new = range(group[0][1] + 1, group[-1][2] + 1), range(group[0][3] + 1, group[-1][4] + 1)
        yield Hunk(f"From line {new.start}", old, new, lines)
