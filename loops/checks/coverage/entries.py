"""Builds the `coverage` of a check's entry within a receipt's bounds, and combines that of several checks."""

from collections.abc import Iterable, Mapping, Sequence

from loops.checks.results import ChangeCoverage, CheckEntry, FileCoverage

# An entry has this many paths in each of its lists, and this many ranges of lines in all.
MAX_FILES, MAX_RANGES = 200, 5000


def build(judged: Mapping[str, Mapping[int, bool]], not_measured: Sequence[str], fault: str) -> ChangeCoverage:
    """Makes an entry from whether each line ran, by path. Files with missed lines are the last to be left out."""
    files: list[FileCoverage] = []
    room = MAX_RANGES
    for path in sorted(judged, key=lambda path: (all(judged[path].values()), path)):
        covered, missed = (_ranges(n for n, ran in judged[path].items() if ran == kind) for kind in (True, False))
        if len(files) < MAX_FILES and len(covered) + len(missed) <= room:
            files.append({"path": path, "covered": covered, "missed": missed})
            room -= len(covered) + len(missed)
    ran = sum(sum(lines.values()) for lines in judged.values())
    return {
        "covered": ran,
        "missed": sum(map(len, judged.values())) - ran,
        "files": files,
        "not_measured": [*not_measured[:MAX_FILES]],
        "fault": fault,
    }


def combine(checks: Iterable[CheckEntry]) -> ChangeCoverage | None:
    """Returns what the checks measured together, or None if none has `coverage`. A line ran if any check ran it."""
    found = [check["coverage"] for check in checks if "coverage" in check]
    if len(found) < 2:
        return next(iter(found), None)
    judged: dict[str, dict[int, bool]] = {}
    unlisted_misses = 0
    for coverage in found:
        unlisted_misses += coverage["missed"]
        for file in coverage["files"]:
            missed = dict.fromkeys(lines_in(file["missed"]), False)
            covered = dict.fromkeys(lines_in(file["covered"]), True)
            judged[file["path"]] = missed | judged.get(file["path"], {}) | covered
            unlisted_misses -= len(missed)
    not_measured = sorted({path for coverage in found for path in coverage["not_measured"]} - judged.keys())
    combined = build(judged, not_measured, " ".join(dict.fromkeys(each["fault"] for each in found if each["fault"])))
    return {**combined, "missed": combined["missed"] + unlisted_misses}


def lines_in(ranges: Iterable[Sequence[int]]) -> list[int]:
    """Returns every line number in the ranges, each of which is a first and a last line."""
    return [line for first, last in ranges for line in range(first, last + 1)]


def _ranges(lines: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for line in sorted(lines):
        if ranges and ranges[-1][1] == line - 1:
            ranges[-1][1] = line
        else:
            ranges.append([line, line])
    return ranges
