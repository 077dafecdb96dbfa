"""Merges two edits of an agent's notes, and cuts notes that are too long."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from loops.text import clip

# The limits, in characters, of a loop's memory and of a goal's progress notes.
MAX_MEMORY = 16_000
MAX_NOTES = 8000
# The limit, in lines, of both.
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
    """A three-way merge by lines, which never conflicts.

    An agent or a person was `given` a text and left `edited`, while somebody else changed the stored text to `current`.
    The result has the lines that either side added, once each, and lacks the lines that either side removed.
    """
    if current == given:
        return edited
    base, ours, theirs = given.splitlines(), edited.splitlines(), current.splitlines()
    to_remove = Counter(base) - Counter(ours)
    to_add = Counter(ours) - Counter(base)
    added_by_them = Counter(theirs) - Counter(base)

    # A line that our edit moved is treated as removed from its old position, and added at its new one.
    unmoved = {ours[index] for index in _matches(ours, base)}
    in_all_three = set(base) & set(ours) & set(theirs)
    moved = {line for line in in_all_three - unmoved if line and ours.count(line) == 1}
    to_remove.update(moved)
    to_add.update(moved)

    # Each added line goes just before the next line that both sides have, or else at the end. `insert_before` has a
    # list for each of their lines, and one more for the end.
    their_index = _matches([None if line in moved else line for line in ours], theirs)
    insert_before: list[list[str]] = [[] for _ in range(len(theirs) + 1)]
    anchor = len(theirs)
    for index, line in reversed(list(enumerate(ours))):
        is_duplicate = line and added_by_them[line] and line not in moved
        if index in their_index:
            anchor = their_index[index]
        elif to_add[line] and not is_duplicate:
            to_add[line] -= 1
            insert_before[anchor].insert(0, line)

    merged = []
    for index, line in enumerate(theirs):
        merged += insert_before[index]
        if to_remove[line]:
            to_remove[line] -= 1
        else:
            merged.append(line)
    return strip_whitespace("\n".join(merged + insert_before[-1]))


def _matches(lines: Sequence[str | None], others: Sequence[str]) -> dict[int, int]:
    """Maps each index in `lines` to its index in `others`, for the lines that both have in the same order."""
    blocks = SequenceMatcher(None, lines, others, autojunk=False).get_matching_blocks()
    return {at + step: to + step for at, to, size in blocks for step in range(size)}
