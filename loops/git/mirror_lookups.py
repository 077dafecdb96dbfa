"""Reads from this host's mirror for the dashboard. Nothing here fetches, repairs or writes to the mirror."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from loops.errors import MachineFault, NotFound
from loops.git.commits import CommitBundle, FileChange, compare
from loops.git.errors import GitError
from loops.git.merges import merge_trees
from loops.git.mirror.mirror import Mirror
from loops.git.objects import Store, hash_name

# The most bytes that the two bundles of a comparison may take together, since a page waits for the result.
MAX_COMPARED_BYTES = 16 * 1024 * 1024
NO_MIRROR = "The dashboard's host has no copy of the repository at this base."


class Unavailable(NotFound):
    """This host cannot read what was asked for. The message says why."""


class Difference(NamedTuple):
    patch: bytes
    files: list[FileChange]
    # The paths in which the earlier work conflicts with the later one's base.
    conflicts: list[str]


def has_commits(mirror: Mirror, *commits: str) -> bool:
    """Whether all of the commits are pinned in the mirror. False if the mirror cannot be read."""
    try:
        return all(map(mirror.has, commits))
    except (GitError, MachineFault, OSError):
        return False


def read_blobs(mirror: Mirror, ids: Collection[str], largest: int) -> dict[str, bytes]:
    """The contents by id, of those blobs that the mirror has and that take at most `largest` bytes."""
    if not ids or not mirror.path.exists():
        return {}
    store = Store(mirror.path)
    try:
        answer = store.run("cat-file", "--batch-check", stdin="\n".join(ids).encode()).decode()
        records = (line.split() for line in answer.splitlines())
        found = [record[0] for record in records if record[1] == "blob" and int(record[2]) <= largest]
        return dict(zip(found, store.blobs(found), strict=True))
    except (GitError, MachineFault, OSError):
        return {}


def compare_works(mirror: Mirror, earlier: CommitBundle, earlier_parent: str, later: CommitBundle) -> Difference:
    """How the later work differs from the earlier one. If the base moved, the earlier one is first merged onto it."""
    if not has_commits(mirror, earlier.base, later.base):
        raise Unavailable(NO_MIRROR)
    if len(earlier.bundle) + len(later.bundle) > MAX_COMPARED_BYTES:
        raise Unavailable(f"The two commits take more than {MAX_COMPARED_BYTES >> 20} MiB, too much to compare here.")
    try:
        with tempfile.TemporaryDirectory(prefix="looptower-compare-") as scratch:
            store = Store.create(Path(scratch), hash_name(later.base))
            store.borrow(mirror.store)
            store.unbundle(earlier.bundle)
            store.unbundle(later.bundle)
            start = earlier.commit
            conflicts: list[str] = []
            if earlier.base != later.base:
                start, conflicts = merge_trees(store, earlier.commit, earlier_parent, later.base)
            return Difference(*compare(store, CommitBundle(start, later.commit)), conflicts)
    except (GitError, MachineFault, OSError) as error:
        raise Unavailable(
            "Git could not read the commits from the repository's copy on the dashboard's host."
        ) from error
