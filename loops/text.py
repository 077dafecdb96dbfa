"""Limits on text that people send, and small helpers for text that Looptower writes."""

import re

from loops.errors import Invalid, TooLarge


def accept(text: str, what: str, max_bytes: int) -> str:
    """The text, if both databases can store it and it is within its limit."""
    if len(text) > max_bytes or len(text.encode(errors="replace")) > max_bytes:
        raise TooLarge(f"The {what} is larger than the limit of {max_bytes:,} bytes.")
    if re.search("[\0\ud800-\udfff]", text):
        raise Invalid(f"The {what} must be UTF-8 text with no NUL character.")
    return text


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def first_line(text: str, length: int = 160) -> str:
    return clip(" ".join(text.lstrip()[: 4 * length].partition("\n")[0].split()), length)


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 5) -> str:
    """The names as a phrase: a, b and 3 more."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else names
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)
