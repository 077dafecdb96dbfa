"""Turns files into blobs, and entries into a tree, in a git directory that lasts for one capture."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from loops.git.commands import CommandFailed, join_records, split_records
from loops.git.objects import EXECUTABLE, SYMLINK, Changes, Store, TreeEntry
from loops.git.scan import File, read

BAD_PATH = "git does not allow this path"


class StagingArea:
    """A scratch work tree and index, in which changed files become blobs.

    Git sees only copies of the changed files. If the base has `.gitattributes` files, the index starts with those and
    with the base's entries for `paths`. `refused` gives the reason for each path that could not be stored.
    """

    def __init__(self, store: Store, folder: Path, base: Mapping[str, TreeEntry], paths: Iterable[str] = ()) -> None:
        folder.mkdir()
        self._folder = folder
        self._store = Store(store.path, folder)
        self._attributes = [path for path in base if path.endswith(".gitattributes")]
        if self._attributes:
            # Git leaves a file's line ends alone if it has CRLF in the index.
            self._store.put_in_index({path: base[path] for path in (*self._attributes, *paths) if path in base})
        self._accepted: set[str] = set()
        self.refused: dict[str, str] = {}

    def lfs_paths(self, paths: list[str]) -> set[str]:
        return self._store.lfs_paths(paths) if self._attributes and paths else set()

    def store_files(self, checkout: Path, files: dict[str, File]) -> dict[str, TreeEntry]:
        """Stores the checkout's files as blobs, and returns their entries. Those that fail are added to `refused`."""
        entries, copied = {}, []
        for path, file in files.items():
            try:
                content = read(checkout / path, file)
            except OSError as error:
                self.refused[path] = f"it cannot be read ({error.strerror})"
                continue
            with content:
                # A copy of an edited `.gitattributes` would apply to the other files, so it is stored directly.
                if path.rpartition("/")[2].lower() == ".gitattributes":
                    blob = self._store.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content.read())
                    entries[path] = TreeEntry(file.mode, blob.decode().strip(), file.size)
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
        if copied:
            self._add(copied)
        ids = self._index() if copied else {}
        self._accepted |= ids.keys() & copied
        for path in copied:
            if path not in ids:
                self.refused.setdefault(path, BAD_PATH)
            elif path not in self.refused:
                entries[path] = TreeEntry(files[path].mode, ids[path], files[path].size)
        return entries

    def _add(self, paths: list[str]) -> None:
        """Adds the paths to the index. One file in the wrong encoding fails the whole call, so bisection finds it."""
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

    def write_tree(self, parent: str, changes: Changes) -> str:
        """Applies the changes to the parent's tree, and returns the new tree's id.

        Call it last: it removes the index.
        """
        added = {path: entry for path, entry in changes.items() if entry}
        if unseen := {path: entry for path, entry in added.items() if path not in self._accepted}:
            self._store.put_in_index(unseen)
            # Git skips a path that it does not allow, so such a path is missing from the index.
            bad = unseen.keys() - self._index().keys()
            self.refused |= dict.fromkeys(bad, BAD_PATH)
            added = {path: entry for path, entry in added.items() if path not in bad}
        (self._store.path / "index").unlink(missing_ok=True)
        commands = [f"D {_quoted(path)}" for path, entry in changes.items() if entry is None]
        commands += [f"M {entry.mode} {entry.id} {_quoted(path)}" for path, entry in added.items()]
        if not commands:
            return self._store.tree_of(parent)
        # Unlike `write-tree` from an index, `fast-import` reads only the folders that change.
        stream = ["commit refs/staged", "committer <> 0 +0000", "data 0", f"from {parent}", *commands, 'ls ""', ""]
        settings = ["core.ignoreCase=false", "fastimport.unpackLimit=0"]
        request = os.fsencode("\n".join(stream))
        return (
            self._store.run("fast-import", "--quiet", "--force", stdin=request, settings=settings).split()[2].decode()
        )


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
