"""Finds a check's coverage reports, and reads each in the format that it starts as."""

import io
import os
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from loops.checks import report_files
from loops.checks.coverage.reports import Budget, Coverage, Report
from loops.checks.coverage.text_formats import read_go_profile, read_lcov
from loops.checks.coverage.xml_formats import read_xml
from loops.checks.junit.text import decode
from loops.checks.report_files import BadReport, ReportKind
from loops.git.workspace.tool_caches import is_coverage_report

COVERAGE = ReportKind("coverage", lambda start: bool(start.strip()) and not is_coverage_report(start))


def clear(checkout: Path, pattern: str) -> str:
    """Deletes the reports that are already there. Returns why that is not possible, or ""."""
    try:
        report_files.clear(checkout, pattern, COVERAGE)
    except BadReport as error:
        return str(error)
    return ""


def read(checkout: Path, pattern: str) -> Coverage:
    """Reads the matching reports. If there is none, or if any cannot be read, the result has only a fault."""
    reports, budget = [], Budget()
    try:
        with report_files.find(checkout, pattern, COVERAGE) as matches:
            for match in matches:
                with report_files.open_report(match, COVERAGE) as file:
                    reports.append(_parse(file, match.path, budget))
    except BadReport as error:
        return Coverage(fault=str(error))
    if not reports:
        return Coverage(fault=f"The check wrote no coverage report at {pattern}.")
    if not any(report.records for report in reports):
        return Coverage(fault=f"The coverage report {pattern} lists no file.")
    return Coverage(reports, sorted({str(checkout.absolute()), str(checkout.resolve())}))


def _parse(file: BinaryIO, path: str, budget: Budget) -> Report:
    size, report = os.fstat(file.fileno()).st_size, Report(path)
    budget.spend("bytes", size)
    pieces = decode(file, size)
    try:
        start = next(pieces).lstrip()
    except (LookupError, ValueError):
        raise BadReport(f"The coverage report {path} declares an encoding that cannot be read.") from None
    if start.startswith("<"):
        read_xml(chain([start], pieces), report, budget)
        return report
    text = "".join([start, *pieces])
    lines = map(str.strip, io.StringIO(text, newline=None))
    if start.startswith("mode:"):
        read_go_profile(lines, report, budget)
        return report
    read_lcov(lines, report, budget)
    if text and not report.records and not start.startswith("TN:"):
        raise BadReport(f"The coverage report {path} is not LCOV, Cobertura, JaCoCo's XML or Go's profile.")
    return report
