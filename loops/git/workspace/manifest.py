"""The record of what a checkout held when the agent got it. Its file is outside the checkout."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from harnesses.atomic_write import write_atomically
from loops.git.objects import Changes, TreeEntry


@dataclass
class Manifest:
    """A record of the checkout as the agent was given it, which a capture compares with the disk.

    A path counts as unchanged, and keeps its given tree entry, while it has its recorded stamp or is absent from both
    `stamps` and the disk. That one rule covers line endings, encodings, LFS content and whatever setup made, changed or
    deleted.
    """

    # The given entries are those of this commit with these changes, which include the files in submodules.
    base: str
    changes: Changes
    folders: list[str]
    submodules: list[str]
    # The text of each `.gitignore` as the agent was given it, and the operator's own rules at that time.
    ignore_rules: dict[str, str] = field(default_factory=dict)
    excludes: str = ""
    # The stamp (see `scan.stamp_of`) of each file as the agent was given it. `digests` has the blob id of the file's
    # bytes on the disk, where that may differ from its tree entry's id.
    stamps: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    # The new folders that setup filled, split by whether they were ignored then, and its new files outside those.
    setup_folders: list[str] = field(default_factory=list)
    ignored_setup_folders: list[str] = field(default_factory=list)
    setup_files: list[str] = field(default_factory=list)
    # The given files that setup changed or deleted.
    setup_edits: list[str] = field(default_factory=list)
    # When setup ended, by the file system's clock. A file with a later change time was written after setup.
    setup_ended_ns: int = 0

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(vars(self)), durable=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_bytes())
        return cls(**saved | {"changes": as_changes(saved["changes"])})


def as_changes(saved: dict[str, Any]) -> Changes:
    """Converts changes that were saved as JSON back to tree entries."""
    return {path: entry and TreeEntry(*entry) for path, entry in saved.items()}
