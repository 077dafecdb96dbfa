"""What a diff against the base shows of the checks' coverage: the changed lines that no test ran, and their counts."""

from collections.abc import Collection
from typing import NamedTuple

from loops.checks.coverage import combine, is_source, lines_in
from loops.checks.results import ChangeCoverage
from loops.models import Artifact
from loops.reporting.diffs.patches import File


class FileMarks(NamedTuple):
    """The coverage of one file's changed lines."""

    is_measured: bool
    covered: int = 0
    # The numbers of the lines that no test ran.
    missed: Collection[int] = frozenset()

    @property
    def total(self) -> int:
        return self.covered + len(self.missed)


def find_coverage(artifact: Artifact) -> ChangeCoverage | None:
    """Returns the coverage from the latest iteration that measured any on this artifact."""
    stored = artifact.iterations.order_by("-sequence").values_list("checks", flat=True)
    return next(filter(None, map(combine, stored)), None)


def marks_for(coverage: ChangeCoverage | None, file: File) -> FileMarks | None:
    """Returns the file's marks, or None if coverage does not apply to it."""
    if coverage is None or not file.new_id:
        return None
    if measured := next((each for each in coverage["files"] if each["path"] == file.path), None):
        return FileMarks(True, len(lines_in(measured["covered"])), frozenset(lines_in(measured["missed"])))
    # The entry's lists may be cut short, so source that is in neither list is not measured either.
    is_unmeasured = file.path in coverage["not_measured"] or (file.added and is_source(file.path))
    return FileMarks(False) if is_unmeasured else None
