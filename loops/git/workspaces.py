"""One goal's checkout, with Looptower's notes about it kept beside it."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from loops.git.artifacts import Made, Work, compare
from loops.git.captures import Capture
from loops.git.checkouts import check_out
from loops.git.errors import GitError
from loops.git.files import SPECIAL, digest, is_within, let_clock_tick, scan
from loops.git.folders import explained, remove_tree
from loops.git.ignores import Ignores
from loops.git.mirrors import Mirror
from loops.git.notes import Known, Notes
from loops.git.stores import EXECUTABLE, FILE, Entry, Store, hash_name
from loops.git.withholding import Secrets


class Workspace:
    def __init__(self, folder: Path, mirror: Mirror) -> None:
        self.folder = folder.absolute()
        self.mirror = mirror
        self.checkout = self.folder / "checkout"
        self.private = self.folder / "private"
        self._notes = self.folder / "notes.json"
        self._given_bundle = self.folder / "given.bundle"

    def holds(self) -> str | None:
        """The commit that the files were created from or last captured as. None if absent or not yet ready."""
        try:
            notes = self._load()
        except GitError:
            return None
        return notes.commit if notes.ready else None

    def create(self, parent: Work, work: Work | None = None) -> None:
        """Replaces whatever is here with a checkout at `parent`, with the files of `work` as uncommitted changes."""
        work = work or parent
        with explained("make the checkout"):
            self.remove()
            self.folder.mkdir(parents=True)
            notes = Notes(work.commit, check_out(self.checkout, self.mirror, parent, work), {})
            self._given_bundle.write_bytes(work.bundle)
            notes.ignore_rules = self._ignore_rules(parent.base, notes)
            self._remember(notes, lambda paths: [])

    def mark_ready(self) -> None:
        """Takes all that changed since `create` to be the doing of setup. Once ready, it does nothing."""
        with explained("read the checkout"), self._scratch() as scratch:
            notes = self._load()
            if notes.ready:
                return
            store = Store.create(scratch / "git", hash_name(notes.commit))
            ignores = Ignores(store, scratch / "ignores", notes.ignore_rules)

            def admit(paths: dict[str, bool]) -> list[str]:
                new = ignores.drop_ignored(paths)
                notes.setup_folders += [path for path, is_folder in new.items() if is_folder]
                return [path for path, is_folder in new.items() if not is_folder]

            notes.ready = True
            self._remember(notes, admit)

    def capture(
        self,
        parent: Work,
        *,
        message: str,
        when: datetime,
        leave_out: Sequence[str] = (),
        secrets: Sequence[str] = (),
        found: Work | None = None,
    ) -> Made:
        """One commit on top of `parent`, made from the files alone. The same files and arguments give the same one.

        New files that match the gitignore patterns in `leave_out` are left out. `found` is the work that the agent
        began with.
        """
        with explained("store the work"), self._scratch() as scratch:
            notes = self._load()
            store = self.mirror.lend(scratch / "git", parent.base)
            for bundle in {parent.bundle, self._given_bundle.read_bytes()}:
                store.unbundle(bundle)
            made = Capture(self.checkout, scratch, store, notes, parent).make(
                message, when, leave_out, Secrets(secrets)
            )
            if found and found.commit != parent.base:
                store.unbundle(found.bundle)
                made = replace(made, delta=compare(store, Work(found.commit, made.work.commit)))
            notes.commit, notes.ready = made.work.commit, True
            notes.save(self._notes)
            return made

    def remove(self) -> None:
        # The notes go first, so that a half-removed checkout is never taken for an agent's deletions.
        if not self.folder.is_symlink():
            self._notes.unlink(missing_ok=True)
        remove_tree(self.folder)

    def _load(self) -> Notes:
        if self.checkout.is_symlink() or not self.checkout.is_dir() or not self._notes.exists():
            raise GitError(f"The checkout {self.checkout} is missing or was never finished.")
        return Notes.load(self._notes)

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A new folder for each use, so that nothing left by a killed one, such as git's locks, is in the way."""
        with FileLock(self.folder / "lock"):
            for stale in self.folder.glob("scratch-*"):
                remove_tree(stale)
            scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.folder))
            try:
                yield scratch
            finally:
                remove_tree(scratch)

    def _ignore_rules(self, base: str, notes: Notes) -> dict[str, str]:
        """The `.gitignore` files of the base, and those of the submodules, which nobody has touched yet."""
        ids = {path: entry.id for path, entry in self.mirror.store.entries(base).items() if _is_gitignore(path, entry)}
        rules = dict(zip(ids, self.mirror.store.blobs(ids.values()), strict=True))
        submodules = notes.submodules
        for path, entry in notes.given.items():
            if _is_gitignore(path, entry) and is_within(path, submodules):
                rules[path] = (self.checkout / path).read_bytes()
        return {path: os.fsdecode(text) for path, text in rules.items()}

    def _remember(self, notes: Notes, admit: Callable[[dict[str, bool]], list[str]]) -> None:
        found = scan(self.checkout, set(notes.given), notes.folders, admit)
        let_clock_tick(self.folder / "clock")
        earlier, notes.known = notes.known, {}
        for path, file in found.files.items():
            if path in earlier and earlier[path].file == file:
                notes.known[path] = earlier[path]
            elif file.mode != SPECIAL:
                try:
                    notes.known[path] = Known(file, digest(self.checkout / path, file, hash_name(notes.commit)))
                except PermissionError:
                    notes.known[path] = Known(file, "")
        notes.save(self._notes)


def _is_gitignore(path: str, entry: Entry) -> bool:
    return path.rpartition("/")[2] == ".gitignore" and entry.mode in (FILE, EXECUTABLE)
