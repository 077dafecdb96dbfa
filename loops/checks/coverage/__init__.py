"""Reads a check's coverage reports, and finds which changed lines ran. docs/reference/coverage.md gives the rules."""

from loops.checks.coverage.changed_lines import measure
from loops.checks.coverage.entries import combine, lines_in
from loops.checks.coverage.reading import clear, read
from loops.checks.coverage.reports import Coverage
from loops.checks.coverage.sources import is_source

__all__ = ["Coverage", "clear", "combine", "is_source", "lines_in", "measure", "read"]
