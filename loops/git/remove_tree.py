"""Removes folders that agents and checks have written to."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from loops.git.commands import TIMEOUT
from loops.git.errors import GitError


def remove_tree(folder: Path) -> None:
    """Removes the folder if it is there, with any read-only folders inside, and follows no symlink."""
    if not os.path.lexists(folder):
        return
    with contextlib.suppress(OSError, RecursionError):
        shutil.rmtree(folder)
        return
    # Unlike `shutil.rmtree`, these programs cope with any depth. Only folders are made writable, because a file may be
    # a hard link to one elsewhere.
    remove = ["rm", "-rf", str(folder.absolute())]
    unlock = ["find", remove[-1], "-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
    if _run(remove).returncode:
        _run(unlock)
        if (done := _run(remove)).returncode:
            raise GitError(f"Cannot remove {folder}: {done.stderr.decode(errors='replace').strip()[:500]}")


def _run(argv: list[str]) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT, check=False)
