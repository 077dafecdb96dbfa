"""What Looptower remembers about a checkout, kept where the agent does not work."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from loops.git.files import File, folders_of
from loops.git.stores import SUBMODULE, Entry


class Known(NamedTuple):
    """A file as the agent was given it."""

    file: File
    digest: str


@dataclass
class Notes:
    """While a path is as `known` has it, or is absent from both that and the disk, it stands for its entry in `given`.

    That one rule covers line endings, encodings, LFS content and whatever setup made, changed or deleted.
    """

    commit: str
    given: dict[str, Entry]
    ignore_rules: dict[str, str]
    known: dict[str, Known] = field(default_factory=dict)
    setup_folders: list[str] = field(default_factory=list)
    ready: bool = False

    @property
    def submodules(self) -> set[str]:
        return {path for path, entry in self.given.items() if entry.mode == SUBMODULE}

    @property
    def folders(self) -> set[str]:
        return folders_of(self.given) | self.submodules

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        with draft.open("w") as file:
            file.write(json.dumps(vars(self)))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        saved["given"] = {name: Entry(*entry) for name, entry in saved["given"].items()}
        saved["known"] = {name: Known(File(*file), digest) for name, (file, digest) in saved["known"].items()}
        return cls(**saved)
