"""Tells whether two failures are the same one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from receipts.canonical import canonical, digest

# What differs between two runs of one failure. Every repeat is bounded, so that no output makes this slow.
NOISE = re.compile(
    r"""
      \d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?   # dates
    | \b\d{1,3}:\d\d:\d\d(?:[.,]\d{1,9})?                                                # times of day
    | \b(?:\d{1,4}m\ ?)?\d{1,9}(?:\.\d{1,12})?\ ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b  # durations
    | \b1\d{9}(?:\.?\d{3,9})?\b                                                          # Unix times
    | \b0x[0-9a-f]{5,16}\b                                                               # memory addresses
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                                    # UUIDs
    | (?<![\w.])(?:/private)?(?:/tmp|/var/tmp|/var/folders)/[^\s'":,)]{1,300}            # temp paths
    | (?:localhost|127\.0\.0\.1|\[::1\]):\d{1,5}                                         # ports
    | (?:\bpid|seed|duration_ms)[\ :=]{1,3}[\d.]{1,20}
    | '\ \(\d{1,9}\)(?=\ panicked)                                                       # Rust's thread ids
    """,
    re.VERBOSE | re.IGNORECASE,
)


def of_output(output: str, exit_code: int | None = None) -> str:
    """Lines are sorted, because tests that run in parallel finish in any order."""
    return digest(canonical([exit_code, sorted(map(_steady, output.splitlines()))]))


def of_tests(failing: Iterable[str]) -> str:
    return digest(canonical(sorted(failing)))


def of_checks(failing: Mapping[str, str]) -> str:
    """One fingerprint from each failing check's name and its own, or "" if none failed."""
    return digest(canonical(dict(failing))) if failing else ""


def says_nothing_new(output: str, earlier: str) -> bool:
    """Whether every line was in the earlier output, at least as often. Silence matches only silence."""
    lines, earlier_lines = (Counter(filter(None, map(_steady, each.splitlines()))) for each in (output, earlier))
    return lines <= earlier_lines and bool(lines) == bool(earlier_lines)


def _steady(line: str) -> str:
    # Runners pad a heading to the terminal's width, so its rule gets shorter as a time in it gets longer.
    return re.sub(r"([=_\-\s])\1+", r"\1", NOISE.sub("…", line)).strip()
