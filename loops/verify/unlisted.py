"""Whether a test could have vanished unnoticed, because the base gave no full list of its tests."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from loops.git.setup_inputs import MANIFESTS
from loops.models import Artifact
from loops.verify.baselines import Baseline

# The kinds of file from which tests read their cases.
DATA = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".ini", ".xml", ".txt", ".dat", ""}


def may_hide_a_loss(baseline: Baseline, artifact: Artifact) -> bool:
    """A base that does not build has no tests to list, and mending it is ordinary work unless data is removed too."""
    if not baseline.check.junit or baseline.lists_every_test or not artifact.files:
        return False
    removed = (file["old_path"] or file["path"] for file in artifact.files if file["removed"] or file["old_path"])
    return (baseline.is_cut_short and not baseline.cases) or _has_data(removed)


def _has_data(paths: Iterable[str]) -> bool:
    return any(PurePosixPath(path).suffix.lower() in DATA and not MANIFESTS.match_file(path) for path in paths)
