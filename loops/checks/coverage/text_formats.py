"""Reads the formats that are made of lines: LCOV and Go's profile."""

import re
from collections.abc import Iterable

from loops.checks.coverage.reports import Budget, Record, Report
from loops.checks.report_files import BadReport

# Some tools write a large count with an exponent, and a counter that overflowed as a negative number.
LCOV_LINE = re.compile(r"DA: *(\d{1,9}), *(-?\d[\d.]{0,40}(?:[eE]\+?\d{1,3})?) *(?:,.*)?")
GO_BLOCK = re.compile(r"(\d{1,9})\.\d+,(\d{1,9})\.\d+ (\d{1,9}) (\d{1,20})")


def read_lcov(lines: Iterable[str], report: Report, budget: Budget) -> None:
    """Adds the `SF` and `DA` entries to the report. Raises BadReport."""
    record: Record | None = None
    for number, line in enumerate(lines, 1):
        if line.startswith("SF:"):
            name = line[3:].strip()
            is_repeated = name in report.records
            record = budget.record_for(report, name)
            record.is_repeated = is_repeated
        elif line.startswith("DA:"):
            found = LCOV_LINE.fullmatch(line)
            if not found or record is None or found[2].count(".") > 1:
                raise _bad_line(report, number)
            budget.spend("lines")
            record.add(int(found[1]), float(found[2]) > 0)
        elif line == "end_of_record":
            record = None
    if record is not None:
        # The lines that are lost would pass for lines without a statement.
        raise BadReport(f"The coverage report {report.path} is cut short: its last record has no end.")


def read_go_profile(lines: Iterable[str], report: Report, budget: Budget) -> None:
    """Adds each line of each block that has statements to the report. Raises BadReport."""
    report.has_import_paths = True
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("mode:"):
            continue
        name, _, block = line.rpartition(":")
        if not (found := GO_BLOCK.fullmatch(block)):
            raise _bad_line(report, number)
        first, last, statements, count = map(int, found.groups())
        record = budget.record_for(report, name)
        numbers = range(first, last + 1) if statements else range(0)
        budget.spend("lines", len(numbers) or 1)
        for each in numbers:
            record.add(each, count > 0)


def _bad_line(report: Report, number: int) -> BadReport:
    return BadReport(f"Line {number:,} of the coverage report {report.path} cannot be read.")
