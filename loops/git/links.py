"""Follows the symbolic links that a commit holds, without a checkout and never out of the repository."""

import os
from collections.abc import Mapping
from typing import Any, Self

from pathspec import GitIgnoreSpec, PathSpec, Pattern

from loops.git.objects import SYMLINK, Store, TreeEntry

# As many as Linux follows in one path.
MAX_LINKS = 40


class Links:
    """The symbolic links of one tree, with lookups that resolve paths through them."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        """`targets` maps the path of each link to the text that it holds."""
        self._targets = targets
        self._destinations = {link: self.follow(link) for link in targets}

    @classmethod
    def among(cls, store: Store, entries: Mapping[str, TreeEntry]) -> Self:
        """Reads the targets of those entries that are symbolic links."""
        ids = {path: entry.id for path, entry in entries.items() if entry.mode == SYMLINK}
        return cls(dict(zip(ids, map(os.fsdecode, store.blobs(ids.values())), strict=True)))

    def follow(self, path: str) -> str | None:
        """Returns the path that this one resolves to, whether or not it exists.

        Returns None if it leaves the repository or passes through more than MAX_LINKS links.
        """
        return self._walk(path)[0]

    def on_the_way(self, path: str) -> list[str]:
        """The links that are followed to reach the path."""
        return self._walk(path)[1]

    def names_of(self, path: str) -> list[str]:
        """Returns the file's own path, then its other paths through links. No path uses a link twice."""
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
        """Whether the patterns match the file. If no pattern matches its own path, its paths through links count."""
        own = patterns.check_file(path).include
        if own is not None:
            return own
        aliases = self.names_of(path)[1:]
        if not aliases:
            return False
        # A pattern such as `*.md` selects a type of file, so it must not match the target of a link called `notes.md`.
        applicable = GitIgnoreSpec([each for each in patterns.patterns if _applies_through_links(each)])
        return any(map(applicable.match_file, aliases))

    def _walk(self, path: str) -> tuple[str | None, list[str]]:
        """Returns the resolved path, or None as `follow` does, and the links that were followed."""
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


def _applies_through_links(pattern: Pattern) -> bool:
    """Whether the pattern is a negation, or has a path component with no wildcard."""
    text = str(getattr(pattern, "pattern", ""))
    return text.startswith("!") or any(not set(part) & set("*?[") for part in text.split("/") if part)
