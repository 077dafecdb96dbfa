"""Applies ignore rules as git does, without running git in a checkout."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from loops.git.commands import join_records, split_records
from loops.git.objects import Store
from loops.git.scan import folders_of, read_plain

# Git itself skips a `.gitignore` that is larger.
MAX_RULES_BYTES = 100 * 1024 * 1024


@dataclass(frozen=True)
class IgnoreRule:
    """The pattern that decides about a path. It is empty if none matches."""

    pattern: str = ""

    @property
    def ignores(self) -> bool:
        return bool(self.pattern) and not self.pattern.startswith("!")

    @property
    def unignores_by_name(self) -> bool:
        """True for a negation that spells out the name, such as `!uv.lock`, and false for one such as `!*/`."""
        name = self.pattern.rstrip("/").rpartition("/")[2]
        return self.pattern.startswith("!") and not re.search(r"(?<!\\)[*?\[]", name)


def read_rules(checkout: Path, path: str) -> str:
    """Returns the text of a `.gitignore`. As in git, a link, a special file or an unreadable file has no rules."""
    return os.fsdecode(read_plain(checkout / path, MAX_RULES_BYTES) or b"")


class Ignores:
    """Asks git about paths, in a scratch folder that holds only copies of the rules.

    `read` gives the text of the `.gitignore` at a path. `excludes` has the rules that rank below all of those files.
    """

    def __init__(self, store: Store, folder: Path, read: Callable[[str], str | None], excludes: str) -> None:
        self._tree, self._excludes, self._read = folder / "tree", folder / "excludes", read
        self._store = Store(store.path, self._tree)
        self._tree.mkdir(parents=True)
        self._excludes.write_bytes(os.fsencode(excludes))
        self._has_rules = bool(excludes)
        self._copied: set[str] = set()

    def match(self, paths: Mapping[str, bool]) -> dict[str, IgnoreRule]:
        """Takes paths, each with whether it is a folder, and returns the rule for each."""
        rules = dict.fromkeys(paths, IgnoreRule())
        self._copy_rules({"", *folders_of(paths)})
        if not (paths and self._has_rules):
            return rules
        for path, is_folder in paths.items():
            if is_folder:
                # A rule such as `build/` matches only what git finds to be a folder.
                with contextlib.suppress(FileExistsError, NotADirectoryError):
                    (self._tree / path).mkdir(parents=True)
        answer = self._store.run(
            *("check-ignore", "--no-index", "--verbose", "-z", "--stdin"),
            # The `./` keeps a name that starts with a colon from being read as pathspec magic.
            stdin=join_records(f"./{path}" for path in paths),
            settings=[f"core.excludesFile={self._excludes}"],
            ok=(0, 1),
        )
        # Each match has four fields: the rule's file, its line, its pattern and the path.
        fields = split_records(answer)
        return rules | {path[2:]: IgnoreRule(pattern) for pattern, path in zip(fields[2::4], fields[3::4], strict=True)}

    def ignored(self, paths: Mapping[str, bool]) -> set[str]:
        return {path for path, rule in self.match(paths).items() if rule.ignores}

    def _copy_rules(self, folders: set[str]) -> None:
        for folder in folders - self._copied:
            path = f"{folder}/.gitignore" if folder else ".gitignore"
            if text := self._read(path):
                (self._tree / folder).mkdir(parents=True, exist_ok=True)
                # The agent may have replaced this file with a folder, which `match` has then made here.
                with contextlib.suppress(IsADirectoryError):
                    (self._tree / path).write_bytes(os.fsencode(text))
                self._has_rules = True
        self._copied |= folders
