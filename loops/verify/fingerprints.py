"""Tells whether two failures are the same one."""

from collections import Counter
from collections.abc import Iterable, Mapping

from harnesses.noise import steady
from receipts.canonical import canonical, digest


def of_output(output: str, exit_code: int | None = None) -> str:
    """Lines are sorted, because tests that run in parallel finish in any order."""
    return digest(canonical([exit_code, sorted(map(steady, output.splitlines()))]))


def of_tests(failing: Iterable[str]) -> str:
    return digest(canonical(sorted(failing)))


def of_checks(failing: Mapping[str, str]) -> str:
    """One fingerprint from each failing check's name and its own, or "" if none failed."""
    return digest(canonical(dict(failing))) if failing else ""


def says_nothing_new(output: str, earlier: str) -> bool:
    """Whether every line was in the earlier output, at least as often. Silence matches only silence."""
    lines, earlier_lines = (Counter(filter(None, map(steady, each.splitlines()))) for each in (output, earlier))
    return lines <= earlier_lines and bool(lines) == bool(earlier_lines)
