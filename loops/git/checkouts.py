"""Checkouts that borrow a mirror's objects, and share no refs, configuration or hooks with anything."""

from pathlib import Path

from loops.git import lfs
from loops.git.artifacts import EMAIL, NAME, Work
from loops.git.errors import GitError
from loops.git.folders import explained, remove_tree
from loops.git.mirrors import Mirror
from loops.git.stores import Entry
from loops.git.submodules import submodules

__all__ = ["check_out", "clean_checkout", "remove_tree"]

SUBMODULE_DEPTH = 10


def clean_checkout(folder: Path, mirror: Mirror, work: Work) -> Path:
    """Replaces the folder with a checkout of exactly the work's commit, and returns it."""
    folder = folder.absolute()
    remove_tree(folder)
    with explained("make a checkout"):
        check_out(folder, mirror, work, work)
    return folder


def check_out(folder: Path, mirror: Mirror, head: Work, files: Work, depth: int = 0) -> dict[str, Entry]:
    """Makes a checkout at `head` that holds the files of `files`. Returns their entries, with those in submodules."""
    if depth > SUBMODULE_DEPTH:
        raise GitError(f"Submodules are nested more than {SUBMODULE_DEPTH} deep.")
    store = mirror.lend(folder / ".git", head.base, folder)
    with (store.path / "config").open("a") as config:
        config.write(f"[user]\n\tname = {NAME}\n\temail = {EMAIL}\n[commit]\n\tgpgSign = false\n")
    store.unbundle(head.bundle)
    store.run("update-ref", "HEAD", head.commit)
    if files.commit != head.commit:
        mirror.ensure(files.base)
        store.unbundle(files.bundle)
    store.run("read-tree", "--reset", "-u", files.commit)
    if files.commit != head.commit:
        store.run("read-tree", "--reset", head.commit)
    entries = store.entries(files.commit)
    lfs.fill_in(folder, store, mirror, files.base, entries)
    for path, source, commit in submodules(mirror, files.base, entries):
        pinned = Work(commit, commit)
        inner = check_out(folder / path, source, pinned, pinned, depth + 1)
        entries |= {f"{path}/{name}": entry for name, entry in inner.items()}
    return entries
