"""Writes an argument as plain text or as Markdown, within a size. The agent's text stays on its line, and inert."""

import re
from collections.abc import Callable, Sequence

from loops.checks.argument.points import Citation, Point, Section
from loops.text import clip, inert

# How many of a point's citations are written. The first of these numbers with which the text fits is used.
CITATION_COUNTS = (5, 2, 0)
NAME_LENGTH, REMARK_LENGTH = 160, 200


def as_text(sections: Sequence[Section], length: int) -> str:
    """Returns indented lines for a terminal or a prompt, of at most `length` characters."""

    def write(most: int) -> str:
        lines = []
        for section in sections:
            lines.append(f"{section.heading}:")
            for point in section.points:
                lines.append(f"  {f'{point.title}. ' if point.title else ''}{point.text}")
                lines += [f"    - {line}" for line in _cited(point, most, _plain)]
        return "\n".join(lines)

    return _fitting(write, length)


def as_markdown(sections: Sequence[Section], length: int) -> str:
    """Returns Markdown for a tracker, of at most `length` characters. It quotes no check's output."""

    def write(most: int) -> str:
        blocks = []
        for section in sections:
            lines = [f"**{section.heading}**", ""]
            for point in section.points:
                lines.append(f"- {f'**{point.title}.** ' if point.title else ''}{point.text}")
                lines += [f"  - {line}" for line in _cited(point, most, _markdown)]
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    return _fitting(write, length)


def _fitting(write: Callable[[int], str], length: int) -> str:
    return next((text for text in map(write, CITATION_COUNTS) if len(text) <= length), clip(write(0), length))


def _cited(point: Point, most: int, write: Callable[[Citation], str]) -> list[str]:
    lines = [write(citation) for citation in point.citations[:most]]
    more = point.more + len(point.citations) - len(lines)
    return [*lines, f"and {more:,} more"] if lines and more else lines


def _plain(citation: Citation) -> str:
    about = _one_line(citation.remark or citation.output, REMARK_LENGTH)
    return _one_line(citation.name, NAME_LENGTH) + (f": {about}" if about else "")


def _markdown(citation: Citation) -> str:
    # Every second part of the remark stood in backticks.
    parts = re.split(r"`([^`]+)`", _one_line(citation.remark, REMARK_LENGTH))
    remark = "".join(_code(part) if at % 2 else _escaped(part) for at, part in enumerate(parts))
    return _code(_one_line(citation.name, NAME_LENGTH)) + (f": {remark}" if remark else "")


def _code(text: str) -> str:
    return "`" + inert(text.replace("`", "'") or " ") + "`"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$]", r"\\\g<0>", inert(text))


def _one_line(text: str, length: int) -> str:
    words = clip(" ".join(text[: 4 * length].split()), length)
    return "".join(each if each.isprintable() else "\ufffd" for each in words)
