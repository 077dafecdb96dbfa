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
from loops.git.files import SPECIAL, File, differing, digest, folders_of, is_within, let_clock_tick, scan
from loops.git.folders import explained, remove_tree
from loops.git.ignores import Ignores
from loops.git.mirrors import Mirror
from loops.git.notes import Notes, write
from loops.git.stores import EXECUTABLE, FILE, SUBMODULE, Entry, Store, hash_name
from loops.git.withholding import Secrets


class Workspace:
    def __init__(self, folder: Path, mirror: Mirror) -> None:
        self.folder = folder.absolute()
        self.mirror = mirror
        self.checkout = self.folder / "checkout"
        self.private = self.folder / "private"
        self._notes = self.folder / "notes.json"
        # Present once the checkout is ready.
        self._holding = self.folder / "holds"
        self._given_bundle = self.folder / "given.bundle"

    def holds(self) -> str | None:
        """The commit that the files were created from or last captured as. None if absent or not yet ready."""
        return self._holding.read_text() if self._is_there() and self._holding.exists() else None

    def create(self, parent: Work, work: Work | None = None, set_up: Callable[[], object] | None = None) -> None:
        """Replaces whatever is here with a checkout at `parent`, with the files of `work` as uncommitted changes.

        All that changes during `set_up` is taken to be its doing. If it raises, the checkout is not ready.
        """
        work = work or parent
        with explained("make the checkout"):
            self.remove()
            self.folder.mkdir(parents=True)
            given, changes, _ = check_out(self.checkout, self.mirror, parent, work)
            self._given_bundle.write_bytes(work.bundle)
            submodules = [path for path, entry in given.items() if entry.mode == SUBMODULE]
            notes = Notes(work.base, changes, [*folders_of(given), *submodules], submodules)
            notes.ignore_rules = self._ignore_rules(parent.base, notes)
            self._remember(notes, given, lambda paths: [])
        if set_up:
            set_up()
        with explained("read the checkout"):
            if set_up:
                self._remember_setup(notes, given)
            notes.save(self._notes)
            write(self._holding, work.commit)

    def capture(
        self,
        parent: Work,
        *,
        message: str,
        when: datetime,
        leave_out: Sequence[str] = (),
        keep: Sequence[str] = (),
        secrets: Sequence[str] = (),
        found: Work | None = None,
    ) -> Made:
        """One commit on top of `parent`, made from the files alone. The same files and arguments give the same one.

        New files that match the gitignore patterns in `leave_out` are left out, and no ignore rule applies to those
        that match `keep`. `found` is the work that the agent began with.
        """
        with explained("store the work"), self._scratch() as scratch:
            notes = self._load()
            store = self.mirror.lend(scratch / "git", parent.base)
            for bundle in {parent.bundle, self._given_bundle.read_bytes()}:
                store.unbundle(bundle)
            capture = Capture(self.checkout, scratch, store, notes, parent)
            made = capture.make(message, when, leave_out, keep, Secrets(secrets))
            if found and found.commit != parent.base:
                store.unbundle(found.bundle)
                made = replace(made, delta=compare(store, Work(found.commit, made.work.commit)))
            if capture.has_changed_notes:
                notes.save(self._notes)
            write(self._holding, made.work.commit)
            return made

    def remove(self) -> None:
        # The notes go first, so that a half-removed checkout is never taken for an agent's deletions.
        if not self.folder.is_symlink():
            self._notes.unlink(missing_ok=True)
        remove_tree(self.folder)

    def _is_there(self) -> bool:
        return not self.checkout.is_symlink() and self.checkout.is_dir() and self._notes.exists()

    def _load(self) -> Notes:
        if not self._is_there():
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
        ids = {path: entry.id for path, entry in self.mirror.store.at_base(base).items() if _is_gitignore(path, entry)}
        rules = dict(zip(ids, self.mirror.store.blobs(ids.values()), strict=True))
        for path, entry in notes.changes.items():
            if entry and _is_gitignore(path, entry) and is_within(path, notes.submodules):
                rules[path] = (self.checkout / path).read_bytes()
        return {path: os.fsdecode(text) for path, text in rules.items()}

    def _remember_setup(self, notes: Notes, given: dict[str, Entry]) -> None:
        with self._scratch() as scratch:
            store = Store.create(scratch / "git", hash_name(notes.base))
            ignores = Ignores(store, scratch / "ignores", notes.ignore_rules)

            def admit(paths: dict[str, bool]) -> list[str]:
                new = ignores.drop_ignored(paths)
                notes.setup_folders += [path for path, is_folder in new.items() if is_folder]
                return [path for path, is_folder in new.items() if not is_folder]

            self._remember(notes, given, admit, after_setup=True)

    def _remember(
        self,
        notes: Notes,
        given: dict[str, Entry],
        admit: Callable[[dict[str, bool]], list[str]],
        *,
        after_setup: bool = False,
    ) -> None:
        found = scan(self.checkout, given, {*notes.folders}, admit).stamps
        let_clock_tick(self.folder / "clock")
        if after_setup:
            unknown = differing(found, notes.stamps) & found.keys()
        else:
            # Whatever git converts as it writes a file, such as its line ends, changes its size.
            unknown = {path for path, stamp in found.items() if stamp.split(" ", 2)[1] != str(given[path].size)}
        notes.stamps = found
        for path in unknown:
            if (file := File.of(found[path])).mode == SPECIAL:
                del found[path]
                continue
            try:
                notes.digests[path] = digest(self.checkout / path, file, hash_name(notes.base))
            except PermissionError:
                notes.digests[path] = ""


def _is_gitignore(path: str, entry: Entry) -> bool:
    return path.endswith(".gitignore") and path.rpartition("/")[2] == ".gitignore" and entry.mode in (FILE, EXECUTABLE)
