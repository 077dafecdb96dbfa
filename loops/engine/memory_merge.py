"""Merges two edits of an agent's notes, and cuts notes that are too long."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from loops.text import clip

# The limits, in characters, of a loop's memory and of a goal's progress notes.
MAX_MEMORY, MAX_NOTES = 16_000, 8000
MAX_LINES = 500


def strip_whitespace(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")


def keep_newest_lines(text: str, length: int) -> tuple[str, int]:
    """Returns the last lines that fit in `length` characters, and how many were dropped. The oldest lines go first."""
    lines = strip_whitespace(text).splitlines()
    count = 0
    size = -1  # The last line has no newline.
    for line in reversed(lines[-MAX_LINES:]):
        size += len(line) + 1
        if size > length and count:
            break
        count += 1
    return clip("\n".join(lines[len(lines) - count :]), length), len(lines) - count


def merge(given: str, edited: str, current: str) -> str:
    """Applies the edit from `given` to `edited` to `current`. A line that either side removed stays removed."""
    if current == given:
        return edited
    old, new, now = given.splitlines(), edited.splitlines(), current.splitlines()
    removed = Counter(old) - Counter(new)
    added = Counter(new) - Counter(old)
    theirs = Counter(now) - Counter(old)
    # A line that was moved is taken out, and put in again.
    stayed = {new[at] for at in _matches(new, old)}
    moved = {line for line in {*new} & {*old} & {*now} - stayed if line and new.count(line) == 1}
    removed.update(moved)
    added.update(moved)
    # A new line goes before the old line that follows it, so that what was appended comes last.
    places = _matches([None if line in moved else line for line in new], now)
    inserted: list[list[str]] = [[] for _ in range(len(now) + 1)]
    place = len(now)
    for at, line in reversed(list(enumerate(new))):
        if at in places:
            place = places[at]
        elif added[line] and (line in moved or not (line and theirs[line])):
            added[line] -= 1
            inserted[place].insert(0, line)
    merged = []
    for before, line in zip(inserted, now, strict=False):
        merged += before if removed[line] > 0 else [*before, line]
        removed[line] -= 1
    return strip_whitespace("\n".join([*merged, *inserted[-1]]))


def _matches(lines: Sequence[str | None], others: Sequence[str]) -> dict[int, int]:
    """Maps each index in `lines` to its index in `others`, for the lines that both have in the same order."""
    blocks = SequenceMatcher(None, lines, others, autojunk=False).get_matching_blocks()
    return {at + step: to + step for at, to, size in blocks for step in range(size)}
