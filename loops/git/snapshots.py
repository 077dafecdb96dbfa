"""Copies a repository's committed files into a folder, without its history."""

import os
from pathlib import Path

from loops.git.commands import TRANSFER_TIMEOUT, CommandFailed, git
from loops.git.errors import Unreachable
from loops.git.objects import SYMLINK, Store, hash_name
from loops.git.remotes import list_refs, shown

_SNAPSHOT = "refs/heads/snapshot"


def write_snapshot(repository: str, folder: Path) -> None:
    """Makes the folder, with the files of the default branch. No hook or filter runs, and no link leads out of it."""
    listing = list_refs(repository)
    ref = listing.full_name(listing.default()) or "HEAD"
    folder.mkdir()
    store = Store.create(folder / ".git", hash_name(listing.ids[ref]), folder)
    options = ("--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
    try:
        refspec = f"{ref}:{_SNAPSHOT}"
        git(
            "fetch", *options, "--", repository, refspec, git_dir=store.path, as_operator=True, timeout=TRANSFER_TIMEOUT
        )
    except CommandFailed as error:
        raise Unreachable(f"Cannot fetch from {shown(repository)}: {error.cause}") from None
    store.run("read-tree", "--reset", "-u", _SNAPSHOT)
    links = [folder / path for path, entry in store.entries(_SNAPSHOT).items() if entry.mode == SYMLINK]
    for link in links:
        if not Path(os.path.realpath(link)).is_relative_to(folder.resolve()):
            link.unlink()
