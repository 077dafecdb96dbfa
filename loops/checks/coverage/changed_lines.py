"""Works out what a check's coverage reports say about the lines that a commit changes."""

import posixpath
import re
import time
from collections.abc import Mapping, Sequence

from loops.checks.coverage import entries, statements
from loops.checks.coverage.paths import Locator
from loops.checks.coverage.reports import Coverage, Record
from loops.checks.coverage.sources import is_source, is_test
from loops.checks.protected.scan import Trees, is_readable
from loops.checks.results import ChangeCoverage
from loops.git.commands import printable
from loops.git.objects import EXECUTABLE, FILE

# The processor time that one check's files get for their syntax trees.
SYNTAX_SECONDS = 10.0
MAX_GO_MODULES, MAX_GO_MOD_BYTES = 500, 256 * 1024
GO_MODULE = re.compile(rb'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
# Most languages end a line at a lone carriage return, and git does not.
LONE_RETURN = re.compile(rb"\r(?!\n)")


def measure(coverage: Coverage, trees: Trees, added: Mapping[str, Sequence[int] | None]) -> ChangeCoverage:
    """Returns which added lines ran. `added` has their numbers by printable path, or None where they are unknown."""
    after = {printable(path): trees.after[path] for path in trees.changed if path in trees.after}
    changed = [path for path in sorted(added) if after[path].mode in (FILE, EXECUTABLE) and not is_test(path)]
    records = _records_by_path(coverage, trees)
    reported = [path for path in changed if path in records and added[path] and is_readable(after[path])]
    deadline, judged = time.thread_time() + SYNTAX_SECONDS, {}
    for path, source in zip(reported, trees.read_each(after[path] for path in reported), strict=True):
        if _fits(records[path], source):
            judged[path] = dict(statements.judge_lines(path, source, added[path] or (), records[path].lines, deadline))
    not_measured = [path for path in changed if path not in judged and (path in records or is_source(path))]
    return entries.build(judged, not_measured, coverage.fault)


def _records_by_path(coverage: Coverage, trees: Trees) -> dict[str, Record]:
    """Returns what all the reports say about each file. A line ran if any of them says so."""
    has_go = any(report.has_import_paths for report in coverage.reports)
    locator = Locator(trees.after, coverage.roots, _go_modules(trees) if has_go else {})
    merged: dict[str, Record] = {}
    for report in coverage.reports:
        for name, path in locator.locate(report).items():
            record = merged.setdefault(path, Record())
            for line, has_run in report.records[name].lines.items():
                record.add(line, has_run)
    return merged


def _fits(record: Record, source: bytes) -> bool:
    """Whether the record can be about this text. It may be about a generated file, or one that a check rewrote."""
    return max(record.lines, default=0) <= source.count(b"\n") + 1 and not LONE_RETURN.search(source)


def _go_modules(trees: Trees) -> dict[str, str]:
    """Returns the folder of each Go module in the commit, by the module's path. One that occurs twice is left out."""
    named = (path for path in trees.after if posixpath.basename(path) == "go.mod")
    paths = [path for path in named if is_readable(trees.after[path], MAX_GO_MOD_BYTES)][:MAX_GO_MODULES]
    folders: dict[str, list[str]] = {}
    for path, text in zip(paths, trees.read_each(trees.after[path] for path in paths), strict=True):
        if module := GO_MODULE.search(text):
            folders.setdefault(module[1].decode(errors="replace"), []).append(posixpath.dirname(path))
    return {module: found[0] for module, found in folders.items() if len(found) == 1}
