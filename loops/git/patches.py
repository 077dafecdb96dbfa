"""Sends work to another machine as a bundle, and applies the untrusted patch that comes back."""

import base64
import re
import zlib
from datetime import UTC, datetime
from pathlib import Path

from loops.git.commands import CommandFailed, join_records
from loops.git.commits import CommitBundle, authored
from loops.git.compare import scratch_store
from loops.git.errors import GitError, explaining_os_errors
from loops.git.mirror.mirror import Mirror
from loops.git.objects import SUBMODULE, Store, TreeEntry

MIB = 1024 * 1024
MAX_BUNDLE, MAX_UNPACKED = 100 * MIB, 200 * MIB
# Matches the start of a binary hunk: its kind, its stated size and its first lines of base85.
BINARY = re.compile(rb"^(literal|delta) (\d+)\n((?:[A-Za-z]\S+\n){0,20})", re.MULTILINE)


class BadPatch(GitError):
    """The patch does not apply, is too large, or changes a submodule."""


def pack(mirror: Mirror, work: CommitBundle, file: Path) -> str:
    """Writes a bundle of the work's files as one commit, with no history, and returns that commit."""
    env = authored(datetime(2000, 1, 1, tzinfo=UTC))
    with explaining_os_errors("pack the repository"), scratch_store(mirror, work) as store:
        commit = store.run("commit-tree", f"{work.commit}^{{tree}}", "-m", "The work so far", env=env).decode().strip()
        store.run("update-ref", "HEAD", commit)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        store.run("bundle", "create", "--quiet", file, "HEAD", "work")
    if file.stat().st_size > MAX_BUNDLE:
        file.unlink()
        raise GitError(f"The repository is too large to send: its git bundle exceeds {MAX_BUNDLE // MIB} MiB.")
    return commit


def apply(mirror: Mirror, work: CommitBundle, patch: bytes, checkout: Path) -> None:
    """Applies a patch against the work to a checkout of that work. It is safe to repeat.

    It applies all of the patch, or raises BadPatch and applies none. Git first applies it to an index alone, which
    accepts no path outside the tree, in `.git` or through a link.
    """
    if not patch.strip():
        return
    if sum(_unpacked_size(*found.groups()) for found in BINARY.finditer(patch)) > MAX_UNPACKED:
        raise BadPatch(f"Its binary files exceed {MAX_UNPACKED // MIB} MiB.")
    with explaining_os_errors("apply the patch"), scratch_store(mirror, work) as store:
        store.run("read-tree", work.commit)
        try:
            store.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            before, after = store.entries(work.commit), store.entries(store.run("write-tree").decode().strip())
        except CommandFailed as error:
            raise BadPatch(f"Git cannot apply it: {error.cause[-500:]}") from None
        old = {path: entry for path, entry in before.items() if after.get(path) != entry}
        new = {path: entry for path, entry in after.items() if before.get(path) != entry}
        if any(entry.mode == SUBMODULE for entry in (*old.values(), *new.values())):
            raise BadPatch("It changes a submodule, or has a repository inside the repository.")
        if sum(entry.size for entry in new.values()) > MAX_UNPACKED:
            raise BadPatch(f"The files that it changes exceed {MAX_UNPACKED // MIB} MiB.")
        # With only the changed paths in the index, git leaves alone what setup and LFS did to the others.
        _stage(store, new)
        wanted = store.run("write-tree").decode().strip()
        _stage(store, old)
        Store(store.path, checkout).run("read-tree", "--reset", "-u", wanted)


def _stage(store: Store, entries: dict[str, TreeEntry]) -> None:
    """Replaces the index with exactly these entries."""
    store.run("read-tree", "--empty")
    records = (f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items())
    store.run("update-index", "-z", "--index-info", stdin=join_records(records))


def _unpacked_size(kind: bytes, size: bytes, lines: bytes) -> int:
    """Returns the size in bytes that a binary hunk declares for its result.

    A delta declares it in the second number of its header, which is encoded with seven bits to the byte.
    """
    stated = int(size[:20])
    if kind == b"literal":
        return stated
    try:
        start = zlib.decompressobj().decompress(b"".join(base64.b85decode(line[1:]) for line in lines.split()), 32)
        _, result_size, *_ = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", start)
    except (ValueError, zlib.error):
        raise BadPatch("One of its binary files is damaged.") from None
    return max(stated, sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(result_size)))
