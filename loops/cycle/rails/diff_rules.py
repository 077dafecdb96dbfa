"""The rails that need only an artifact's list of changes. Each function returns a reason to block, or ""."""

from collections.abc import Iterable, Sequence
from typing import Any

from pathspec import GitIgnoreSpec

from loops.definitions.rails import Rail
from loops.git.links import Links
from loops.text import clip, listed

Changes = Sequence[dict[str, Any]]


def reason_against(rail: Rail, changes: Changes, always_allowed: Sequence[str] = (), links: Links | None = None) -> str:
    """Applies a rail's `paths` and `max_changed_lines`.

    A pattern in `paths` also covers the files that it reaches through the base's symlinks, which `links` holds.
    """
    if rail.paths:
        allowed = GitIgnoreSpec.from_lines([*rail.paths, *always_allowed])
        links = links or Links({})
        if outside := [path for path in _paths(changes) if not links.matches(allowed, path)]:
            return f"Only {_quoted(rail.paths)} may change, but so did {_quoted(outside)}."
    lines = sum(change["added"] + change["removed"] for change in changes)
    if rail.max_changed_lines and lines > rail.max_changed_lines:
        return f"The change adds and removes {lines:,} lines, and the limit is {rail.max_changed_lines:,}."
    return ""


def reason_against_scripts(paths: list[str]) -> str:
    return f"A rail runs {_quoted(paths)}, which an agent may not change. Undo that change."


def _paths(changes: Changes) -> list[str]:
    """Returns the changed paths. A rename counts with both its old and its new path."""
    return sorted({path for change in changes for path in (change["path"], change["old_path"]) if path})


def _quoted(paths: Iterable[str]) -> str:
    return listed([f"`{clip(path, 120)}`" for path in paths])
