"""Follows the symbolic links that a commit holds, without a checkout and never out of the repository."""

import os
from collections.abc import Mapping
from typing import Any, Self

from pathspec import GitIgnoreSpec, PathSpec, Pattern

from loops.git.objects import SYMLINK, Store, TreeEntry

# As many as Linux follows in one path.
MAX_LINKS = 40


class Links:
    def __init__(self, targets: Mapping[str, str]) -> None:
        """`targets` maps the path of each link to the text that it holds."""
        self._targets = targets
        self._destinations = {link: self.follow(link) for link in targets}

    @classmethod
    def among(cls, store: Store, entries: Mapping[str, TreeEntry]) -> Self:
        ids = {path: entry.id for path, entry in entries.items() if entry.mode == SYMLINK}
        return cls(dict(zip(ids, map(os.fsdecode, store.blobs(ids.values())), strict=True)))

    def follow(self, path: str) -> str | None:
        """Where the path leads, whether or not anything is there. None if it leaves the repository or never ends."""
        return self._walk(path)[0]

    def on_the_way(self, path: str) -> list[str]:
        """The links that are followed to reach the path."""
        return self._walk(path)[1]

    def names_of(self, path: str) -> list[str]:
        """The path of a file, and the other paths that reach it through links. None of them passes a link twice."""
        names: dict[str, frozenset[str]] = {path: frozenset()}
        unread = [path]
        while unread and len(names) < MAX_LINKS:
            name = unread.pop(0)
            for link, destination in self._destinations.items():
                if destination and link not in names[name] and f"{name}/".startswith(f"{destination}/"):
                    alias = link + name.removeprefix(destination)
                    if alias not in names:
                        names[alias] = names[name] | {link}
                        unread.append(alias)
        return list(names)

    def matches(self, patterns: PathSpec[Any], path: str) -> bool:
        """Whether the patterns match the file. If none speaks of its own path, one that reaches it by a link counts."""
        own = patterns.check_file(path).include
        if own is not None:
            return own
        aliases = self.names_of(path)[1:]
        if not aliases:
            return False
        # A pattern such as `*.md` names no place, so it says nothing about where a link called `notes.md` leads.
        placed = GitIgnoreSpec([each for each in patterns.patterns if _names_a_place(each)])
        return any(map(placed.match_file, aliases))

    def _walk(self, path: str) -> tuple[str | None, list[str]]:
        reached: list[str] = []
        followed: list[str] = []
        left = path.split("/")
        while left:
            part = left.pop(0)
            if part == "..":
                if not reached:
                    return None, followed
                reached.pop()
            elif part not in ("", "."):
                here = "/".join([*reached, part])
                if here not in self._targets:
                    reached.append(part)
                    continue
                followed.append(here)
                if self._targets[here].startswith("/") or len(followed) > MAX_LINKS:
                    return None, followed
                left = self._targets[here].split("/") + left
        return "/".join(reached), followed


def _names_a_place(pattern: Pattern) -> bool:
    text = str(getattr(pattern, "pattern", ""))
    return text.startswith("!") or any(not set(part) & set("*?[") for part in text.split("/") if part)
