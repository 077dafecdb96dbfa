"""Git LFS files: fetched into the mirror and copied into checkouts, with no filter run."""

import contextlib
import re
import shutil
from pathlib import Path

from loops.git.commands import TRANSFER_TIMEOUT, CommandFailed, git, join_records
from loops.git.mirrors import Mirror
from loops.git.remotes import local_path
from loops.git.stores import EXECUTABLE, FILE, Entry, Store

_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")


def pointers(store: Store, entries: dict[str, Entry]) -> dict[str, tuple[str, int]]:
    """The SHA-256 and size of the content that each entry stands for, of those that are LFS pointers."""
    small = {
        path: entry.id for path, entry in entries.items() if entry.mode in (FILE, EXECUTABLE) and entry.size < 1024
    }
    matches = zip(small, map(_POINTER.fullmatch, store.blobs(small.values())), strict=True)
    return {path: (match[1].decode(), int(match[2])) for path, match in matches if match}


def fill_in(folder: Path, store: Store, mirror: Mirror, base: str, entries: dict[str, Entry]) -> bool:
    """Replaces each pointer in a new checkout with its content, where that can be had. False if it has none."""
    if not any(path.endswith(".gitattributes") for path in entries) or not shutil.which("git-lfs"):
        return False
    wanted = pointers(store, {path: entries[path] for path in store.lfs_paths(entries)})
    if not wanted:
        return False
    sources = {path: mirror.path / "lfs/objects" / oid[:2] / oid[2:4] / oid for path, (oid, _) in wanted.items()}
    if not all(source.exists() for source in sources.values()):
        _fetch(mirror, base)
    filled = {path for path, source in sources.items() if source.exists()}
    for path in filled:
        shutil.copyfile(sources[path], folder / path)
    # The checkout has no LFS filter, so its `git status` would otherwise call these files modified.
    indexed = filled & store.entries("HEAD").keys()
    store.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=join_records(indexed))
    return True


def _fetch(mirror: Mirror, commit: str) -> None:
    path = local_path(mirror.repository)
    url = path.as_uri() if path else mirror.repository
    # Given for this call only, so that a URL with credentials is never written to the mirror.
    settings = [f"remote.origin.url={url}", "lfs.storage=lfs"]
    with mirror.lock(), contextlib.suppress(CommandFailed):
        git(
            "lfs",
            "fetch",
            "origin",
            commit,
            git_dir=mirror.path,
            settings=settings,
            as_operator=True,
            login=mirror.login,
            timeout=TRANSFER_TIMEOUT,
        )
