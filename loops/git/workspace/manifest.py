"""What Looptower remembers about a checkout, kept where the agent does not work."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from loops.git.objects import Changes, TreeEntry


@dataclass
class Notes:
    """While a path has its stamp, or is absent from both the stamps and the disk, it stands for its given entry.

    That one rule covers line endings, encodings, LFS content and whatever setup made, changed or deleted.
    """

    # The given entries are those of this commit with these changes, which include the files in submodules.
    base: str
    changes: Changes
    folders: list[str]
    submodules: list[str]
    # The text of each `.gitignore` as the agent was given it, and the operator's own rules at that time.
    ignore_rules: dict[str, str] = field(default_factory=dict)
    excludes: str = ""
    # Each file as the agent was given it, with the id of its bytes where that is not its entry's.
    stamps: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    # The new folders that setup filled, by whether they were ignored then, and its new files outside those.
    setup_folders: list[str] = field(default_factory=list)
    ignored_setup_folders: list[str] = field(default_factory=list)
    setup_files: list[str] = field(default_factory=list)
    # The given files that setup changed or deleted.
    setup_edits: list[str] = field(default_factory=list)
    # By the file system's clock. A file whose change time is later was written after setup.
    setup_ended_ns: int = 0

    def save(self, path: Path) -> None:
        write(path, json.dumps(vars(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_bytes())
        return cls(**saved | {"changes": as_changes(saved["changes"])})


def as_changes(saved: dict[str, Any]) -> Changes:
    return {path: entry and TreeEntry(*entry) for path, entry in saved.items()}


def write(path: Path, text: str) -> None:
    """All of it or none, even after a power cut."""
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
