"""Writes one line of text as HTML that shows exactly its characters, with its colours and its changed words."""

import re
from collections.abc import Sequence
from html import escape
from itertools import groupby

from django.utils.safestring import SafeString

from loops.reporting.diffs import characters
from loops.reporting.diffs.characters import Span

# How many characters of one line are shown.
LONGEST_SHOWN = 2000
# A line is also cut after this many codes, each of which takes a hundred bytes of HTML.
MAX_CODES = 100
# What is shown of a line before its first change, if that change lies past the cut.
LEAD_CHARACTERS = 200

# The length and the class of each of a line's tokens.
Colours = Sequence[tuple[int, str]]


def render_line(
    text: str,
    colours: Colours = (),
    changed: Sequence[Span] = (),
    spaces: Sequence[Span] = (),
    codes: Sequence[Span] = (),
) -> str:
    """The line's HTML. `spaces` are drawn as dots and arrows. `codes` are shown by code even if they are honest."""
    start = 0
    if changed and changed[0][0] > LONGEST_SHOWN - LEAD_CHARACTERS and len(text) > LONGEST_SHOWN:
        start = changed[0][0] - LEAD_CHARACTERS
    shown = text[start : start + LONGEST_SHOWN]
    hidden: list[Span] = []
    phrases: list[Span] = []
    if not characters.is_plain(shown):
        hidden = sorted({*characters.find_hidden(shown), *_within(codes, start, len(shown))})
        if len(hidden) > MAX_CODES:
            shown, hidden = shown[: hidden[MAX_CODES][0]], hidden[:MAX_CODES]
        phrases = characters.find_right_to_left(shown)

    if colours or changed or spaces or hidden or phrases:
        classes = _spread(colours, start, len(shown))
        for name, spans in (("changed", changed), ("spaces", spaces)):
            for first, last in _within(spans, start, len(shown)):
                classes[first:last] = [f"{each} {name}" for each in classes[first:last]]
        html = _write(shown, classes, hidden, phrases)
    else:
        html = escape(shown)
    if start:
        html = f'<span class="omitted">[{start:,} earlier characters are unchanged] …</span>{html}'
    if left_out := len(text) - start - len(shown):
        html = f'{html}<span class="omitted">… [{left_out:,} more characters are not shown]</span>'
    return html


def render_name(name: str) -> SafeString:
    """A file's name as HTML. Its tabs are shown, and so are spaces that are doubled or begin or end a part of it."""
    spaces = [found.span() for found in re.finditer(r"(?<![^/]) +| +(?![^/])| {2,}|\t+", name)]
    return SafeString(render_line(name, spaces=spaces))


def render_text(text: str, keep_spaces: bool = False) -> SafeString:
    """Lines of any length as HTML. With `keep_spaces`, as in prose, a no-break or other odd space is only a space."""
    parts, done = [], 0
    for first, last in characters.find_hidden(text):
        is_line_end = text[first] == "\n" or text[first : last + 1] == "\r\n"
        if not is_line_end and not (keep_spaces and characters.is_space(text[first])):
            parts += [escape(text[done:first]), _code(text[first], last - first)]
            done = last
    return SafeString("".join(parts) + escape(text[done:]))


def render_ending(ending: str) -> str:
    label, name = ("CRLF", "a carriage return and a line feed") if ending == "\r\n" else ("LF", "a line feed")
    return f'<span class="ending" title="This line ends with {name}">{label}</span>'


def _within(spans: Sequence[Span], start: int, length: int) -> list[Span]:
    """The parts of the spans that lie in a stretch of the line, counted from that stretch's start."""
    moved = ((max(first - start, 0), min(last - start, length)) for first, last in spans)
    return [(first, last) for first, last in moved if first < last]


def _spread(colours: Colours, start: int, length: int) -> list[str]:
    """The class of each character in a stretch of the line."""
    classes, at = [""] * length, -start
    for size, name in colours:
        first, last = max(at, 0), min(at + size, length)
        if name and first < last:
            classes[first:last] = [name] * (last - first)
        at += size
    return classes


def _write(text: str, classes: list[str], hidden: Sequence[Span], phrases: Sequence[Span]) -> str:
    is_hidden, is_isolated = _flags(hidden, len(text)), _flags(phrases, len(text))
    parts, at, was_isolated = [], 0, False
    for (names, hides, isolated), group in groupby(zip(classes, is_hidden, is_isolated, strict=True)):
        piece = text[at : at + len(list(group))]
        at += len(piece)
        if isolated != was_isolated:
            parts.append("<bdi>" if isolated else "</bdi>")
            was_isolated = isolated
        if hides:
            html = "".join(_code(character, len(list(run))) for character, run in groupby(piece))
        elif "spaces" in names:
            html = escape(piece).replace("\t", '<span class="tab">\t</span>')
        else:
            html = escape(piece)
        parts.append(f'<span class="{names.strip()}">{html}</span>' if names else html)
    if was_isolated:
        parts.append("</bdi>")
    return "".join(parts)


def _flags(spans: Sequence[Span], length: int) -> list[bool]:
    flags = [False] * length
    for first, last in spans:
        flags[first:last] = [True] * (last - first)
    return flags[:length]


def _code(character: str, count: int) -> str:
    code, name = characters.describe(character)
    times = f" &times;{count:,}" if count > 1 else ""
    return f'<span class="invisible" dir="ltr" title="{name}">{code}{times}</span>'
