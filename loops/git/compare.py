"""Compares a stored artifact with its base, and makes commits that take some paths from each."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from loops.git.added_lines import added_lines
from loops.git.commits import CommitBundle, commit_tree, compare
from loops.git.errors import explaining_os_errors
from loops.git.links import Links
from loops.git.mirror.mirror import Mirror
from loops.git.objects import Store, TreeEntry, changed
from loops.git.staging import StagingArea

BATCH_BYTES = 16 * 1024 * 1024


class Comparison:
    """The files of the base (`before`) and of the artifact (`after`), and the sorted paths that differ (`changed`)."""

    def __init__(self, store: Store, scratch: Path, work: CommitBundle) -> None:
        self._store, self._scratch, self._base = store, scratch, work.base
        self._commit = work.commit
        self.before: Mapping[str, TreeEntry] = store.at_base(work.base)
        changes = store.changes(work.base, work.commit)
        self.changed = sorted(changes)
        self.after: Mapping[str, TreeEntry] = changed(self.before, changes)

    @cached_property
    def links(self) -> Links:
        """The symbolic links of the base."""
        return Links.among(self._store, self.before)

    def read(self, entry: TreeEntry) -> bytes:
        return next(self._store.blobs([entry.id]))

    def read_each(self, entries: Iterable[TreeEntry]) -> Iterator[bytes]:
        """Yields the content of each entry in order. One git process reads up to BATCH_BYTES of them."""
        batch: list[str] = []
        size = 0
        for entry in entries:
            if size + entry.size > BATCH_BYTES:
                yield from self._store.blobs(batch)
                batch, size = [], 0
            batch.append(entry.id)
            size += entry.size
        yield from self._store.blobs(batch)

    def added_lines(self) -> dict[str, list[int] | None]:
        """Returns the numbers of the lines that the artifact adds, by printable path. A binary file has None."""
        return added_lines(*compare(self._store, CommitBundle(self._base, self._commit)))

    def mix(self, changes: Mapping[str, TreeEntry | bytes | None]) -> tuple[CommitBundle, str]:
        """Applies the changes to the artifact's tree, and commits the result on the base.

        A change is an existing entry, new content for the path, or None to delete it. Returns the commit and its tree's
        id.
        """
        entries = {
            path: self._write(path, change) if isinstance(change, bytes) else change for path, change in changes.items()
        }
        stage = Path(tempfile.mkdtemp(dir=self._scratch), "stage")
        tree = StagingArea(self._store, stage, {}).write_tree(self._commit, entries)
        message = "The work, with some paths as at the base"
        when = datetime(2000, 1, 1, tzinfo=UTC)
        return commit_tree(self._store, CommitBundle(self._base, self._base), tree, message, when), tree

    def _write(self, path: str, content: bytes) -> TreeEntry:
        blob = self._store.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()
        return TreeEntry(self.after[path].mode, blob, len(content))


@contextlib.contextmanager
def scratch_store(mirror: Mirror, work: CommitBundle) -> Iterator[Store]:
    """Yields a temporary git directory that can read the work's commit and everything in the mirror."""
    with tempfile.TemporaryDirectory(dir=mirror.root, prefix="scratch-") as scratch:
        store = mirror.create_borrowing_store(Path(scratch, "git"), work.base)
        store.unbundle(work.bundle)
        yield store


@contextlib.contextmanager
def compared(mirror: Mirror, work: CommitBundle) -> Iterator[Comparison]:
    """Yields a Comparison of the work with its base. It can read files only inside the `with` block."""
    with explaining_os_errors("read the artifact"), scratch_store(mirror, work) as store:
        yield Comparison(store, store.path.parent, work)
