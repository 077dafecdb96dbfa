"""Whether a test could have vanished unnoticed, because the base gave no full list of its tests."""

from pathlib import PurePosixPath
from typing import Any

from loops.git.setup_inputs import MANIFESTS
from loops.models import Artifact
from loops.verify.baselines import Baseline

# The kinds of file from which tests read their cases.
DATA = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".ini", ".xml", ".txt", ".dat", ""}


def may_hide_a_loss(baseline: Baseline, artifact: Artifact) -> bool:
    """A base that does not build has no tests to list, and mending it is ordinary work unless data is removed too."""
    if not baseline.check.junit or baseline.lists_every_test or not artifact.files:
        return False
    return (baseline.is_cut_short and not baseline.cases) or any(map(_loses_data, artifact.files))


def _loses_data(file: dict[str, Any]) -> bool:
    """Whether a data file is deleted, moved or made shorter."""
    path = file["old_path"] or file["path"]
    is_data = PurePosixPath(path).suffix.lower() in DATA and not MANIFESTS.match_file(path)
    return is_data and (file["status"] in ("deleted", "renamed") or file["removed"] > file["added"])
