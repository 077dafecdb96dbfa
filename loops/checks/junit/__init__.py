"""Reads the JUnit reports that a check wrote. docs/reference/junit.md describes the results."""

from pathlib import Path

from loops.checks.junit import files, retries
from loops.checks.junit.cases import BadReport, Case, Status
from loops.checks.junit.files import clear
from loops.checks.junit.parsing import Parser

__all__ = ["BadReport", "Case", "Status", "clear", "read"]


def read(checkout: Path, pattern: str, *, exit_code: int | None = None) -> dict[str, Case]:
    """Returns every test in the matching reports, by an id that is the same in any checkout. Raises BadReport.

    The check's exit code helps to tell a retried test from two tests with one name.
    """
    parser = Parser(checkout)
    with files.find(checkout, pattern) as matches:
        for match in matches:
            with files.open_report(match) as file:
                parser.parse(file, match.path)
    if not parser.path:
        raise BadReport(f"The check wrote no JUnit report at {pattern}.")
    return retries.merge(parser.results, exit_code)
