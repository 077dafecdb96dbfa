"""Makes an artifact from the files in a checkout."""

import contextlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pathspec import GitIgnoreSpec

from loops.git import lfs
from loops.git.artifacts import Made, Refusal, Work, commit_tree, compare
from loops.git.commands import printable
from loops.git.files import SPECIAL, File, digest, folders_of, is_within, let_clock_tick, scan
from loops.git.ignores import Ignores, is_litter
from loops.git.notes import Known, Notes
from loops.git.staging import Stage
from loops.git.stores import SUBMODULE, SYMLINK, Entry, Store, hash_name
from loops.git.withholding import Secrets

SIZE_LIMIT = 100 * 1024 * 1024
NAMES_LIMIT = 50


class Capture:
    """One pass over a checkout. `store` is a new git directory that can read the parent and the notes' entries."""

    def __init__(self, checkout: Path, scratch: Path, store: Store, notes: Notes, parent: Work) -> None:
        self.checkout, self.scratch, self.store, self.notes, self.parent = checkout, scratch, store, notes, parent
        self.before = store.entries(parent.commit)
        self.stage = Stage(store, scratch / "stage", parent.base)
        self.refused = self.stage.refused
        self.submodules = notes.submodules | {path for path, entry in self.before.items() if entry.mode == SUBMODULE}
        self.above_submodules = folders_of(self.submodules)
        # What differs from the parent: already stored (None deletes), or still to be read from the disk.
        self.changes: dict[str, Entry | None] = {}
        self.edited: dict[str, File] = {}
        self.left_out: list[str] = []

    def make(self, message: str, when: datetime, leave_out: Sequence[str], secrets: Secrets) -> Made:
        self._find_changes(GitIgnoreSpec.from_lines(leave_out))
        self._refuse_lfs_edits()
        self._refuse_excess()
        self.changes |= self.stage.store_files(self.checkout, self.edited)
        base = self.before if self.parent.commit == self.parent.base else self.store.entries(self.parent.base)
        withheld = secrets.leaks(self.store, base, self.changes)
        for path in withheld:
            del self.changes[path]
        tree = self.stage.write_tree(self.parent.commit, self.changes)
        work = commit_tree(self.store, self.parent, tree, secrets.redact(message), when)
        patch, files = compare(self.store, work)

        def shown(path: str) -> str:
            return printable(secrets.redact(path))

        return Made(
            work=work,
            parent=self.parent.commit,
            tree=tree,
            patch=patch,
            files=files,
            left_out=[shown(path) for path in sorted(self.left_out)[:NAMES_LIMIT]],
            refused=[Refusal(shown(path), reason) for path, reason in sorted(self.refused.items())],
            withheld=[shown(path) for path in withheld],
        )

    def _find_changes(self, leave_out: GitIgnoreSpec) -> None:
        ignores = Ignores(self.store, self.scratch / "ignores", self.notes.ignore_rules)
        setup_folders = set(self.notes.setup_folders)

        def admit(paths: dict[str, bool]) -> list[str]:
            admitted = []
            for path, is_folder in ignores.drop_ignored(paths).items():
                name = f"{path}/" if is_folder else path
                if is_litter(path, is_folder) or (is_folder and path in setup_folders) or leave_out.match_file(name):
                    self.left_out.append(name)
                else:
                    admitted.append(path)
            return admitted

        given = self.notes.given.keys() - self.before.keys()
        kept = {path for path in given if is_within(path, self.submodules) or not leave_out.match_file(path)}
        tracked = self.before.keys() | kept
        found = scan(self.checkout, tracked, self.notes.folders | folders_of(self.before), admit)
        let_clock_tick(self.scratch / "clock")
        self.refused |= found.unreadable
        for path, file in found.files.items():
            try:
                self._note_file(path, file)
            except OSError as error:
                self.refused[path] = f"it cannot be read ({error.strerror})"
        for path in tracked - found.files.keys() - self.submodules:
            if not is_within(path, found.unreadable):
                self._note_absence(path)

    def _note_file(self, path: str, file: File) -> None:
        given, before = self.notes.given.get(path), self.before.get(path)
        in_submodule = is_within(path, self.submodules) or path in self.above_submodules
        if file.mode == SPECIAL:
            if given or before:
                self.refused[path] = "it was replaced by a pipe, socket or device"
            else:
                self.left_out.append(path)
        elif self._is_as_given(path, file):
            if given is None:
                self.left_out.append(path)
            if not in_submodule:
                self._change(path, given)
        elif in_submodule:
            self.refused[path] = "it is in a submodule"
        elif given and self._has_given_content(path, file):
            self._change(path, given._replace(mode=file.mode))
        elif before and before.size == file.size and before.id == self._digest(path, file):
            self._change(path, before._replace(mode=file.mode))
        else:
            self.edited[path] = file

    def _is_as_given(self, path: str, file: File) -> bool:
        known = self.notes.known.get(path)
        if known is None or known.file.mode != file.mode or not self._has_given_content(path, file):
            return False
        # A file that was only touched need not be read again next time.
        self.notes.known[path] = Known(file, known.digest)
        return True

    def _has_given_content(self, path: str, file: File) -> bool:
        known = self.notes.known.get(path)
        if known is None or known.file.size != file.size or (known.file.mode == SYMLINK) != (file.mode == SYMLINK):
            return False
        return known.file == file or known.digest == self._digest(path, file)

    def _digest(self, path: str, file: File) -> str:
        return digest(self.checkout / path, file, hash_name(self.parent.base))

    def _note_absence(self, path: str) -> None:
        was_there = path in self.notes.known
        if not is_within(path, self.submodules):
            self._change(path, None if was_there else self.notes.given.get(path))
        elif was_there:
            self.refused[path] = "it is in a submodule"

    def _change(self, path: str, entry: Entry | None) -> None:
        if entry != self.before.get(path):
            self.changes[path] = entry

    def _refuse_lfs_edits(self) -> None:
        paths = self.stage.lfs_paths([path for path, file in self.edited.items() if file.mode != SYMLINK])
        pointers = lfs.pointers(self.store, {path: self.before[path] for path in paths & self.before.keys()})
        for path in paths:
            file = self.edited.pop(path)
            content_id, size = pointers.get(path, ("", -1))
            # The agent may have fetched the content that the pointer stands for.
            with contextlib.suppress(OSError):
                if size == file.size and content_id == digest(self.checkout / path, file, "sha256", as_blob=False):
                    self._change(path, self.before[path]._replace(mode=file.mode))
                    continue
            self.refused[path] = "it is a Git LFS path"

    def _refuse_excess(self) -> None:
        """Takes the smallest files first, so that one huge file does not crowd out the rest of the work."""
        old_blobs = {entry.id for entry in self.before.values()}
        total = sum(entry.size for entry in self.changes.values() if entry and entry.id not in old_blobs)
        for path, file in sorted(self.edited.items(), key=lambda item: (item[1].size, item[0])):
            total += file.size
            if total > SIZE_LIMIT:
                del self.edited[path]
                self.refused[path] = (
                    f"it takes the artifact past its limit of {SIZE_LIMIT >> 20} MiB of changed content"
                )
