"""Whether a test could have vanished unnoticed, because the base gave no full list of its tests."""

from pathlib import PurePosixPath
from typing import Any

from loops.checks import case_tables
from loops.checks.baseline import Baseline
from loops.checks.results import CheckEntry
from loops.git.commands import printable
from loops.git.commits import CommitBundle
from loops.git.compare import compared
from loops.git.mirror.mirror import Mirror
from loops.git.setup_cache.setup_inputs import MANIFESTS
from loops.models import Artifact

# The kinds of file from which tests read their cases.
DATA = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".ini", ".xml", ".txt", ".dat"}
MAX_PATHS = 10


def mark(entry: CheckEntry, baseline: Baseline, artifact: Artifact, mirror: Mirror, work: CommitBundle) -> CheckEntry:
    """Returns the check's entry with the keys that say whether a lost test could go unnoticed.

    A base that does not build has no tests to list, and mending it is ordinary work unless data is removed too.
    The data may be in a data file, or in a table of a source file.
    """
    if not baseline.check.junit or baseline.lists_every_test or not artifact.files:
        return {**entry, "unlisted_tests": False}
    shortened = [file["old_path"] or file["path"] for file in artifact.files if _loses_data(file)]
    with compared(mirror, work) as trees:
        shortened += map(printable, case_tables.shortened(trees))
    is_unknown = baseline.is_cut_short and not baseline.cases
    return {**entry, "unlisted_tests": is_unknown or bool(shortened), "shortened_data": shortened[:MAX_PATHS]}


def _loses_data(file: dict[str, Any]) -> bool:
    """Whether a data file is deleted, moved or made shorter."""
    path = file["old_path"] or file["path"]
    is_data = PurePosixPath(path).suffix.lower() in DATA and not (path.startswith(".") or MANIFESTS.match_file(path))
    return is_data and (file["status"] in ("deleted", "renamed") or file["removed"] > file["added"])
