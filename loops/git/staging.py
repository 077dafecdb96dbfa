"""Turns files into blobs, and entries into a tree, in a git directory that lasts for one capture."""

import os
import re
import shutil
from pathlib import Path

from loops.git.commands import CommandFailed, join_records, split_records
from loops.git.files import File, read
from loops.git.stores import EXECUTABLE, SYMLINK, Entry, Store

BAD_PATH = "git does not allow this path"


class Stage:
    """Git sees only copies of the changed files, and an index of the base, from which it takes the attributes."""

    def __init__(self, store: Store, folder: Path, base: str) -> None:
        folder.mkdir()
        self._folder = folder
        self._store = Store(store.path, folder)
        self._store.run("read-tree", base)
        self.refused: dict[str, str] = {}

    def lfs_paths(self, paths: list[str]) -> set[str]:
        return self._store.lfs_paths(paths)

    def store_files(self, checkout: Path, files: dict[str, File]) -> dict[str, Entry]:
        """The entries of the files that could be stored. The others are added to `refused`."""
        entries, copied = {}, []
        for path, file in files.items():
            try:
                content = read(checkout / path, file)
            except OSError as error:
                self.refused[path] = f"it cannot be read ({error.strerror})"
                continue
            with content:
                # A copy of new attributes would take effect.
                if path.rpartition("/")[2].lower() == ".gitattributes":
                    blob = self._store.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content.read())
                    entries[path] = Entry(file.mode, blob.decode().strip(), file.size)
                    continue
                copy = self._folder / path
                copy.parent.mkdir(parents=True, exist_ok=True)
                if file.mode == SYMLINK:
                    copy.symlink_to(os.fsdecode(content.read()))
                else:
                    with copy.open("xb") as target:
                        shutil.copyfileobj(content, target)
                    copy.chmod(0o700 if file.mode == EXECUTABLE else 0o600)
                copied.append(path)
        self._add(copied)
        ids = self._index() if copied else {}
        for path in copied:
            if path not in ids:
                self.refused.setdefault(path, BAD_PATH)
            elif path not in self.refused:
                entries[path] = Entry(files[path].mode, ids[path], files[path].size)
        return entries

    def _add(self, paths: list[str]) -> None:
        """One file that breaks its declared encoding fails the whole call, so it is found by halving."""
        try:
            self._store.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_records(paths))
        except CommandFailed as error:
            if not re.search(r"BOM is|failed to encode|and back is not the same", error.cause):
                raise
            if len(paths) == 1:
                self.refused[paths[0]] = "it is not in the encoding that .gitattributes declares"
            else:
                self._add(paths[: len(paths) // 2])
                self._add(paths[len(paths) // 2 :])

    def _index(self) -> dict[str, str]:
        records = (record.split("\t", 1) for record in split_records(self._store.run("ls-files", "--stage", "-z")))
        return {path: details.split()[1] for details, path in records}

    def write_tree(self, parent: str, changes: dict[str, Entry | None]) -> str:
        """The parent's tree with the changes, in which None deletes. This ends the stage, and removes its index."""
        self._store.run("read-tree", parent)
        deleted = [f"0 {'0' * len(parent)}\t{path}" for path, entry in changes.items() if entry is None]
        added = {path: f"{entry.mode} {entry.id}\t{path}" for path, entry in changes.items() if entry}
        self._store.run("update-index", "-z", "--index-info", stdin=join_records([*deleted, *added.values()]))
        self.refused |= dict.fromkeys(added.keys() - self._index().keys(), BAD_PATH)
        tree = self._store.run("write-tree").decode().strip()
        (self._store.path / "index").unlink()
        return tree
