"""Git LFS files: fetched into the mirror and copied into checkouts, with no filter run."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from loops.git.commands import TRANSFER_TIMEOUT, CommandFailed, git, join_records
from loops.git.errors import Unreachable
from loops.git.mirror.mirror import Mirror
from loops.git.objects import EXECUTABLE, FILE, Store, TreeEntry
from loops.git.remotes import local_path, shown

_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")


def pointers(store: Store, entries: dict[str, TreeEntry]) -> dict[str, tuple[str, int]]:
    """Returns, for each entry that is an LFS pointer, the SHA-256 and size of the content that it points to."""
    small = {
        path: entry.id for path, entry in entries.items() if entry.mode in (FILE, EXECUTABLE) and entry.size < 1024
    }
    matches = zip(small, map(_POINTER.fullmatch, store.blobs(small.values())), strict=True)
    return {path: (match[1].decode(), int(match[2])) for path, match in matches if match}


def pointers_among(store: Store, entries: Mapping[str, TreeEntry]) -> dict[str, tuple[str, int]]:
    """Like `pointers`, but only for the paths that the attributes in the index assign to Git LFS."""
    if not any(path.endswith(".gitattributes") for path in entries):
        return {}
    return pointers(store, {path: entries[path] for path in store.lfs_paths(entries)})


def fill_in(folder: Path, store: Store, mirror: Mirror, base: str, entries: dict[str, TreeEntry]) -> bool:
    """Replaces each LFS pointer in a new checkout with its content.

    Returns False if the checkout has no pointers or `git-lfs` is not installed. Raises Unreachable if the content
    cannot be fetched. Paths in the operator's `lfs.fetchexclude` stay pointers.
    """
    wanted = pointers_among(store, entries) if shutil.which("git-lfs") else {}
    if not wanted:
        return False
    sources = {path: mirror.path / "lfs/objects" / oid[:2] / oid[2:4] / oid for path, (oid, _) in wanted.items()}
    if absent := [source for source in set(sources.values()) if not _is_sound(source)]:
        _fetch(mirror, base, absent)
    filled = {path for path, source in sources.items() if source.exists()}
    for path in filled:
        shutil.copyfile(sources[path], folder / path)
    hide_from_status(store, filled & store.entries("HEAD").keys())
    return True


def hide_from_status(store: Store, paths: Iterable[str]) -> None:
    """Marks the paths as unchanged. The checkout has no LFS filter, so `git status` would call them modified."""
    store.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=join_records(paths))


def _is_sound(source: Path) -> bool:
    try:
        with source.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == source.name
    except FileNotFoundError:
        return False


def _fetch(mirror: Mirror, commit: str, absent: list[Path]) -> None:
    path = local_path(mirror.repository)
    url = path.as_uri() if path else mirror.repository
    # The URL is set for this call only, so that credentials in it are never written to the mirror.
    settings = [f"remote.origin.url={url}", "lfs.storage=lfs"]
    with mirror.lock():
        for source in absent:
            # Another worker may have fetched it meanwhile.
            if not _is_sound(source):
                source.unlink(missing_ok=True)
        try:
            git(
                "lfs",
                *("fetch", "origin", commit),
                git_dir=mirror.path,
                settings=settings,
                as_operator=True,
                login=mirror.login,
                timeout=TRANSFER_TIMEOUT,
            )
        except CommandFailed as error:
            raise Unreachable(
                f"Cannot fetch the Git LFS files of {shown(mirror.repository)}: {error.cause[-500:].rstrip('.')}. "
                "To work without some, name their paths in `lfs.fetchexclude` in your global git configuration."
            ) from None
