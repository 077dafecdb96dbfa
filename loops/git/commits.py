"""The commit that Looptower makes from what an agent left, and its account of what changed."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

from loops.git.commands import printable, split_records
from loops.git.objects import Store

NAME, EMAIL = "Looptower", "looptower@localhost"

Status = Literal["added", "modified", "deleted", "renamed", "mode"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}


@dataclass(frozen=True)
class CommitBundle:
    """A commit, and the thin bundle of base..commit, which is empty when they are the same."""

    base: str
    commit: str
    bundle: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class FileChange:
    """One path's difference from the base. `old_path` is empty unless it was renamed."""

    path: str
    status: Status
    added: int
    removed: int
    binary: bool
    old_path: str


@dataclass(frozen=True)
class Refusal:
    """An edit that is not in the artifact, because it cannot be stored."""

    path: str
    reason: str


@dataclass(frozen=True)
class CapturedCommit:
    """What one capture stored. `patch` and `files` are against the base.

    `left_out` names what was taken for output of setup or the checks, or what a new ignore rule hides. `withheld` names
    the files whose edits hold a secret.
    """

    work: CommitBundle
    parent: str
    tree: str
    patch: bytes = field(repr=False)
    files: list[FileChange]
    left_out: list[str]
    refused: list[Refusal]
    withheld: list[str]
    # The patch and the files against the work that the agent found, if that was not the base.
    delta: tuple[bytes, list[FileChange]] | None = field(default=None, repr=False)


def authored(when: datetime) -> dict[str, str]:
    """The variables that make a commit Looptower's, at that time."""
    details = {"NAME": NAME, "EMAIL": EMAIL, "DATE": f"@{int(when.timestamp())} +0000"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in details.items()}


def commit_tree(store: Store, parent: CommitBundle, tree: str, message: str, when: datetime) -> CommitBundle:
    """The tree as one commit on top of the parent, or the parent itself if it has that tree."""
    if tree == store.tree_of(parent.commit):
        return parent
    env = authored(when)
    text = (message.replace("\0", "").strip() + "\n").encode(errors="replace")
    commit = store.run("commit-tree", tree, "-p", parent.commit, stdin=text, env=env).decode().strip()
    return CommitBundle(parent.base, commit, store.bundle(commit, parent.base))


def compare(store: Store, work: CommitBundle) -> tuple[bytes, list[FileChange]]:
    """The patch and the changed files. The store must be bare and without an index, so that no attribute applies."""
    files = _changes(
        split_records(store.run("diff-tree", "-r", "-M", "-z", "--raw", "--numstat", work.base, work.commit))
    )
    # `git apply` trips over a rename where a file and a folder change places.
    paths = {path for change in files for path in (change.path, change.old_path)}
    swapped = any(str(folder) in paths for path in paths for folder in PurePosixPath(path).parents)
    options = ("--patch", "--binary", "--full-index", "--no-renames" if swapped else "-M")
    return store.run("diff-tree", "-r", *options, work.base, work.commit), files


def paths_in(store: Store, patch: bytes) -> list[str]:
    """The paths that a patch changes. One that git cannot read has none."""
    records = split_records(store.run("apply", "--numstat", "-z", stdin=patch, ok=(0, 1, 128)))
    return [record.split("\t", 2)[-1] for record in records]


def _changes(records: list[str]) -> list[FileChange]:
    """Reads git's raw records, which are followed by its line counts in the same order."""
    records.reverse()
    found = []
    while records and records[-1].startswith(":"):
        _, _, old_id, new_id, letter = records.pop().split()
        status = _STATUSES.get(letter[0], "mode" if letter == "M" and old_id == new_id else "modified")
        old_path = records.pop() if status == "renamed" else ""
        found.append((records.pop(), status, old_path))
    changes = []
    for path, status, old_path in found:
        added, removed, _ = records.pop().split("\t", 2)
        if old_path:
            del records[-2:]
        binary = added == "-"
        counts = (0, 0) if binary else (int(added), int(removed))
        changes.append(FileChange(printable(path), status, *counts, binary, printable(old_path)))
    return changes
