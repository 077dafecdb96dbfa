"""What coverage reports say, before their names are matched with the files of a commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from loops.checks.report_files import BadReport

# The limits hold for all of a check's reports together. A file has a path for each source folder of its report.
LIMITS = {"bytes": 64 * 2**20, "files": 50_000, "paths": 200_000, "lines": 2_000_000, "elements": 2_000_000}
MAX_NAME = 1024


@dataclass
class Record:
    """What a report says about one file."""

    # Whether each line that holds a statement ran, by its number.
    lines: dict[int, bool] = field(default_factory=dict)
    # True if the report lists the name more than once, as happens when the reports of several folders are joined.
    is_repeated: bool = False

    def add(self, line: int, has_run: bool) -> None:
        self.lines[line] = has_run or self.lines.get(line, False)


@dataclass
class Report:
    """One report file."""

    path: str
    # The records, by each file's name as the report spells it.
    records: dict[str, Record] = field(default_factory=dict)
    # The folders to which the names are relative, if the report gives any.
    sources: list[str] = field(default_factory=list)
    # True if the names are Go's import paths.
    has_import_paths: bool = False


@dataclass(frozen=True)
class Coverage:
    """The reports of one run of a check, or the reason why there are none."""

    reports: Sequence[Report] = ()
    # The absolute paths of the checkout in which the check ran.
    roots: Sequence[str] = ()
    fault: str = ""


class Budget:
    """Counts what a check's reports hold, and refuses more than LIMITS allows."""

    def __init__(self) -> None:
        self._left = dict(LIMITS)

    def spend(self, unit: str, amount: int = 1) -> None:
        self._left[unit] -= amount
        if self._left[unit] < 0:
            raise BadReport(f"The coverage reports have more than {LIMITS[unit]:,} {unit}.")

    def record_for(self, report: Report, name: str) -> Record:
        """Returns the report's record of this name, which is added if it is new."""
        if len(name) > MAX_NAME:
            raise BadReport(f"The coverage report {report.path} has a name of more than {MAX_NAME:,} characters.")
        if name not in report.records:
            self.spend("files")
            report.records[name] = Record()
        return report.records[name]
