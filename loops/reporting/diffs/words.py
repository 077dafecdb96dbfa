"""Pairs removed lines with the added ones that replace them, and finds the words that changed."""

import difflib
import re
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from loops.reporting.diffs.characters import Span, keep_visible

# A word with its accents and joiners, a run of spaces or of tabs, or any other character with those that modify it.
_WORD = re.compile(
    r"\w[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff\u200c\u200d]*| +|\t+"
    r"|.(?:[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]|\u200d[^\x00-\x7f])*",
    re.DOTALL,
)
# Lines that share less of their words than this are different lines, and no word is marked in them.
MIN_SIMILARITY = 0.5
SHORT_LINE_CHARACTERS = 40
# How far ahead a removed line's replacement is looked for, and how much of each line that search reads.
LOOKAHEAD_LINES, COMPARED_CHARACTERS = 40, 400
# Past these sizes, or past the deadline, all from the first difference to the last is marked as one change.
LONGEST_LINE, MAX_WORD_PAIRS = 10_000, 10_000


class Change(NamedTuple):
    """A part of the removed line, and the part of the added line that takes its place. Either may be empty."""

    old: Span
    new: Span


def pair_lines(removed: Sequence[str], added: Sequence[str], deadline: float) -> list[tuple[int, int]]:
    """The positions of the lines that are versions of each other, in order. `deadline` is a `time.thread_time`."""
    if not removed or not added:
        return []
    removed, added = ([keep_visible(line[:COMPARED_CHARACTERS]) for line in lines] for lines in (removed, added))
    if list(map(_without_spaces, removed)) == list(map(_without_spaces, added)):
        return [(at, at) for at in range(len(removed))]
    before, after = [_vocabulary(line) for line in removed], [_vocabulary(line) for line in added]
    pairs, start = [], 0
    for at, words in enumerate(before):
        reach = LOOKAHEAD_LINES if time.thread_time() < deadline else 1
        scores = [_similarity(words, other) for other in after[start : start + reach]]
        best = max(scores, default=0)
        if best < MIN_SIMILARITY:
            continue
        found = start + scores.index(best)
        is_better_for_a_later_line = any(_similarity(each, after[found]) > best for each in before[at + 1 : at + reach])
        # A blank line or a lone bracket is no reason to pass over other lines.
        if not is_better_for_a_later_line and (found == start or len("".join(words)) > 2):
            pairs.append((at, found))
            start = found + 1
    # A short line that is replaced by one other has few words to share, but nothing else can be its replacement.
    if not pairs and len(removed) == len(added) == 1 and _are_short_and_akin(removed[0], added[0]):
        return [(0, 0)]
    return pairs


def find_changes(old: str, new: str, deadline: float) -> list[Change]:
    """The parts in which two versions of a line differ."""
    is_long = max(len(old), len(new)) > LONGEST_LINE
    before, after = (old, new) if is_long else (_WORD.findall(old), _WORD.findall(new))
    start = _count_shared(before, after)
    shared_end = _count_shared(before[start:][::-1], after[start:][::-1])
    old_end, new_end = len(before) - shared_end, len(after) - shared_end
    if start == old_end == new_end:
        return []
    if is_long:
        return [Change((start, old_end), (start, new_end))]

    changes = [Change((start, old_end), (start, new_end))]
    if 1 < (old_end - start) * (new_end - start) <= MAX_WORD_PAIRS and time.thread_time() < deadline:
        changes = _match_words(before[start:old_end], after[start:new_end], start)
    old_offsets, new_offsets = ([0, *accumulate(map(len, words))] for words in (before, after))
    return [
        Change((old_offsets[first], old_offsets[last]), (new_offsets[new_first], new_offsets[new_last]))
        for (first, last), (new_first, new_last) in changes
    ]


def _match_words(before: Sequence[str], after: Sequence[str], offset: int) -> list[Change]:
    """The changes, counted in words. Two with only a space or a sign between them are joined, as that reads better."""
    changes: list[Change] = []
    is_joined = False
    for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if tag == "equal":
            is_joined = bool(changes) and last - first == 1 and not before[first][0].isalnum()
            continue
        change = Change((offset + first, offset + last), (offset + new_first, offset + new_last))
        if is_joined:
            previous = changes.pop()
            change = Change((previous.old[0], change.old[1]), (previous.new[0], change.new[1]))
        changes.append(change)
    return changes


def _count_shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many words or characters two sequences share at their start. A binary search keeps huge lines quick."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _are_short_and_akin(one: str, other: str) -> bool:
    one, other = one.strip(), other.strip()
    if max(len(one), len(other)) > SHORT_LINE_CHARACTERS:
        return False
    return difflib.SequenceMatcher(None, one, other).quick_ratio() > MIN_SIMILARITY


def _without_spaces(line: str) -> str:
    return "".join(line.split())


def _vocabulary(line: str) -> set[str]:
    return {word for word in _WORD.findall(line) if not word.isspace()}


def _similarity(one: set[str], other: set[str]) -> float:
    if not one and not other:
        return 1
    return 2 * len(one & other) / (len(one) + len(other))
