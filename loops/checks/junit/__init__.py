"""Reads the JUnit reports that a check wrote. docs/reference/junit.md describes the results."""

from pathlib import Path

from loops.checks import report_files
from loops.checks.junit import retries
from loops.checks.junit.cases import Case, Status
from loops.checks.junit.parsing import Parser, is_other_xml
from loops.checks.report_files import BadReport, ReportKind

__all__ = ["BadReport", "Case", "Status", "clear", "read"]

JUNIT = ReportKind("JUnit", is_other_xml)


def clear(checkout: Path, pattern: str) -> None:
    """Deletes the reports that are already there. Raises BadReport."""
    report_files.clear(checkout, pattern, JUNIT)


def read(checkout: Path, pattern: str, *, exit_code: int | None = None) -> dict[str, Case]:
    """Returns every test in the matching reports, by an id that is the same in any checkout. Raises BadReport.

    The check's exit code helps to tell a retried test from two tests with one name.
    """
    parser = Parser(checkout)
    with report_files.find(checkout, pattern, JUNIT) as matches:
        for match in matches:
            with report_files.open_report(match, JUNIT) as file:
                parser.parse(file, match.path)
    if not parser.path:
        raise BadReport(f"The check wrote no JUnit report at {pattern}.")
    return retries.merge(parser.results, exit_code)
