"""A stored artifact beside its base, and commits that mix the two."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from loops.git.commits import CommitBundle, commit_tree
from loops.git.links import Links
from loops.git.mirror.mirror import Mirror
from loops.git.objects import Store, TreeEntry, changed
from loops.git.remove_tree import explained
from loops.git.staging import StagingArea

BATCH_BYTES = 16 * 1024 * 1024


class Comparison:
    def __init__(self, store: Store, scratch: Path, work: CommitBundle) -> None:
        self._store, self._scratch, self._base = store, scratch, work.base
        self._commit = work.commit
        self.before: Mapping[str, TreeEntry] = store.at_base(work.base)
        self.changed = sorted(changes := store.changes(work.base, work.commit))
        self.after: Mapping[str, TreeEntry] = changed(self.before, changes)

    @cached_property
    def links(self) -> Links:
        """The symbolic links of the base."""
        return Links.among(self._store, self.before)

    def read(self, entry: TreeEntry) -> bytes:
        return next(self._store.blobs([entry.id]))

    def read_each(self, entries: Iterable[TreeEntry]) -> Iterator[bytes]:
        """Their contents in order, with one git process for as many as fit in a batch."""
        batch: list[str] = []
        size = 0
        for entry in entries:
            if size + entry.size > BATCH_BYTES:
                yield from self._store.blobs(batch)
                batch, size = [], 0
            batch.append(entry.id)
            size += entry.size
        yield from self._store.blobs(batch)

    def mix(self, changes: Mapping[str, TreeEntry | bytes | None]) -> tuple[CommitBundle, str]:
        """A commit on the base, and its tree: the artifact's with these changes. None deletes a path."""
        entries = {
            path: self._write(path, change) if isinstance(change, bytes) else change for path, change in changes.items()
        }
        tree = StagingArea(self._store, self._scratch / "stage", {}).write_tree(self._commit, entries)
        message, when = "The work, with protected paths as at the base", datetime(2000, 1, 1, tzinfo=UTC)
        return commit_tree(self._store, CommitBundle(self._base, self._base), tree, message, when), tree

    def _write(self, path: str, content: bytes) -> TreeEntry:
        blob = self._store.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()
        return TreeEntry(self.after[path].mode, blob, len(content))


@contextlib.contextmanager
def scratch_store(mirror: Mirror, work: CommitBundle) -> Iterator[Store]:
    """A git directory with the work in it, inside a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=mirror.root, prefix="scratch-") as scratch:
        store = mirror.lend(Path(scratch, "git"), work.base)
        store.unbundle(work.bundle)
        yield store


@contextlib.contextmanager
def compared(mirror: Mirror, work: CommitBundle) -> Iterator[Comparison]:
    with explained("read the artifact"), scratch_store(mirror, work) as store:
        yield Comparison(store, store.path.parent, work)
