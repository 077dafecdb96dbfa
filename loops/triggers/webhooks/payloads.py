"""Reads a delivery's JSON, and what a trigger asks of it. No Django."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from pydantic_core import from_json

from loops.errors import Invalid, TooLarge

MAX_BYTES = 5 * 1024 * 1024
MAX_VALUES = 200_000
MAX_DEPTH = 64
TOO_DEEP = f"The payload is nested more than {MAX_DEPTH} deep."

# Where builds and pushes name their commit.
COMMITS = (
    *(f"{event}.head_sha" for event in ("workflow_run", "workflow_job", "check_suite", "check_run")),
    *("after", "sha", "object_attributes.sha"),
)


def read(body: bytes, redact: Callable[[str], str] = str) -> Any:
    """JSON, or a form with JSON in its `payload` field. Raises TooLarge or Invalid."""
    if len(body) > MAX_BYTES:
        raise TooLarge(f"The payload is larger than the limit of {MAX_BYTES:,} bytes.")
    if body.startswith(b"payload="):
        body = _unquoted(body.removeprefix(b"payload=").partition(b"&")[0])
    # Parsed, a value takes some hundred bytes however short it was. Marks inside strings only make this cautious.
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLarge(f"The payload has more than {MAX_VALUES:,} values.")
    try:
        parsed = from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(TOO_DEEP if "recursion" in str(error) else f"The payload is not JSON in UTF-8: {error}") from None
    return _cleaned(parsed, lambda text: redact(text).replace("\0", "\ufffd"), MAX_DEPTH)


def _unquoted(field: bytes) -> bytes:
    """In pieces, since the library makes an object of every escape."""
    pieces = re.finditer(rb"(?s).{1,65536}[^%]*", field.replace(b"+", b" "))
    return b"".join(unquote_to_bytes(piece[0]) for piece in pieces)


def _cleaned(value: Any, clean: Callable[[str], str], depth: int) -> Any:
    if not isinstance(value, dict | list):
        return clean(value) if isinstance(value, str) else value
    if not depth:
        raise Invalid(TOO_DEEP)
    if isinstance(value, list):
        return [_cleaned(item, clean, depth - 1) for item in value]
    return {clean(key): _cleaned(item, clean, depth - 1) for key, item in value.items()}


def texts_at(payload: Any, path: str) -> list[str]:
    """The plain values at a dotted path, as JSON spells them. In a list, a number picks one and a name tries all."""
    found = _walk(payload, path.split("."))
    return [value if isinstance(value, str) else json.dumps(value) for value in found if not isinstance(value, dict)]


def _walk(value: Any, steps: list[str]) -> Iterator[Any]:
    if isinstance(value, list):
        picks = bool(steps) and re.fullmatch("[0-9]{1,9}", steps[0])
        for item in value[int(steps[0]) :][:1] if picks else value:
            yield from _walk(item, steps[1:] if picks else steps)
    elif not steps:
        yield value
    elif isinstance(value, dict) and steps[0] in value:
        yield from _walk(value[steps[0]], steps[1:])


def mismatch(payload: Any, match: Mapping[str, Sequence[str]]) -> str:
    """A sentence on the first field that has none of its wanted values, or ""."""
    for path, wanted in match.items():
        found = texts_at(payload, path)
        spellings = {*wanted, *(each.lower() for each in wanted if each.lower() in ("true", "false", "null"))}
        if spellings.isdisjoint(found):
            has = f"is {', '.join(repr(each[:80]) for each in found[:5])}" if found else "is absent"
            return f"{path} {has}, not {' or '.join(map(repr, wanted))}."
    return ""


def commits(payload: Any) -> list[str]:
    is_new_request = texts_at(payload, "action") in (["opened"], ["synchronize"])
    return [
        text[:64]
        for path in (*COMMITS, *["pull_request.head.sha"] * is_new_request)
        for text in texts_at(payload, path)
    ]


def failed_run(payload: Any) -> int | None:
    """The id of the GitHub Actions run whose failure it reports."""
    for event, field in (("workflow_run", "id"), ("workflow_job", "run_id")):
        has_failed = texts_at(payload, f"{event}.conclusion") in (["failure"], ["timed_out"])
        if has_failed and re.fullmatch("[0-9]{1,18}", run := " ".join(texts_at(payload, f"{event}.{field}"))):
            return int(run)
    return None
