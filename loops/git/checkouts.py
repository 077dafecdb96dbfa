"""Checkouts that borrow a mirror's objects, and share no refs, configuration or hooks with anything."""

from pathlib import Path
from typing import NamedTuple

from loops.git import lfs
from loops.git.artifacts import EMAIL, NAME, Work
from loops.git.errors import GitError
from loops.git.folders import explained, remove_tree
from loops.git.mirrors import Mirror
from loops.git.stores import Changes, Entry, Store, changed
from loops.git.submodules import submodules

SUBMODULE_DEPTH = 10
IN_PARALLEL = ("checkout.workers=0", "checkout.thresholdForParallelism=1000")


class Filled(NamedTuple):
    # Both have the files in submodules too. The changes are against the base.
    entries: dict[str, Entry]
    changes: Changes
    # Git wrote every file by itself: none is in a submodule or comes from LFS.
    is_plain: bool


def clean_checkout(folder: Path, mirror: Mirror, work: Work) -> Path:
    """Replaces the folder with a checkout of exactly the work's commit, and returns it."""
    folder = folder.absolute()
    remove_tree(folder)
    with explained("make a checkout"):
        check_out(folder, mirror, work, work)
    return folder


def check_out(folder: Path, mirror: Mirror, head: Work, files: Work, depth: int = 0) -> Filled:
    """Makes a checkout at `head` that holds the files of `files`."""
    if depth > SUBMODULE_DEPTH:
        raise GitError(f"Submodules are nested more than {SUBMODULE_DEPTH} deep.")
    store = lay_down_git(folder, mirror, head)
    if files.commit != head.commit:
        mirror.ensure(files.base)
        store.unbundle(files.bundle)
    store.run("read-tree", "--reset", "-u", files.commit, settings=IN_PARALLEL)
    if files.commit != head.commit:
        store.run("read-tree", "--reset", head.commit)
    changes = store.changes(files.base, files.commit)
    entries = changed(store.at_base(files.base), changes)
    is_plain = not lfs.fill_in(folder, store, mirror, files.base, entries)
    for path, source, commit in submodules(mirror, files.base, entries):
        pinned, is_plain = Work(commit, commit), False
        inner = check_out(folder / path, source, pinned, pinned, depth + 1).entries
        changes |= {f"{path}/{name}": entry for name, entry in inner.items()}
    return Filled(changed(entries, changes), changes, is_plain)


def lay_down_git(folder: Path, mirror: Mirror, head: Work) -> Store:
    """A new `.git` in the folder, with no index."""
    store = mirror.lend(folder / ".git", head.base, folder)
    with (store.path / "config").open("a") as config:
        config.write(f"[user]\n\tname = {NAME}\n\temail = {EMAIL}\n[commit]\n\tgpgSign = false\n")
    store.unbundle(head.bundle)
    (store.path / "refs/heads/work").write_text(f"{head.commit}\n")
    return store
