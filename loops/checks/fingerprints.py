"""Tells whether two failures are the same one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from harnesses.text.normalize import MEASUREMENT, normalize_line
from receipts.canonical import canonical, digest


def of_output(output: str, exit_code: int | None = None) -> str:
    """Returns a fingerprint of the exit code and the output, without noise.

    The lines are sorted, because tests that run in parallel finish in any order.
    """
    return digest(canonical([exit_code, sorted(map(normalize_line, output.splitlines()))]))


def of_wording(output: str, exit_code: int | None) -> str:
    """Like `of_output`, but ignores numbers and repeated lines, so a timing test's failures match each other."""
    return digest(
        canonical([exit_code, sorted({re.sub(r"[\d.]+", "#", normalize_line(each)) for each in output.splitlines()})])
    )


def of_tests(failing: Mapping[str, str], output: str) -> str:
    """Returns a fingerprint of each failing test's id and message, and the times and sizes that the check printed."""
    measured = sorted(found for line in output.splitlines() for found in MEASUREMENT.findall(normalize_line(line)))
    return digest(canonical([{test: normalize_line(message) for test, message in failing.items()}, measured]))


def of_checks(failing: Mapping[str, str]) -> str:
    """Combines the failing checks' names and fingerprints into one fingerprint. Returns "" if none failed."""
    return digest(canonical(dict(failing))) if failing else ""


def says_nothing_new(output: str, earlier: str) -> bool:
    """Whether every line was in the earlier output, at least as often. Empty output matches only empty output."""
    lines, earlier_lines = _lines(output), _lines(earlier)
    return lines <= earlier_lines and bool(lines) == bool(earlier_lines)


def common_lines(outputs: Sequence[str]) -> str:
    """The lines that all of the outputs have, without their noise."""
    common = _lines(outputs[0])
    for output in outputs[1:]:
        common &= _lines(output)
    return "\n".join(common.elements())


def _lines(output: str) -> Counter[str]:
    return Counter(filter(None, map(normalize_line, output.splitlines())))
