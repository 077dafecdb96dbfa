"""Finds where a repository really is, behind a local clone, a rewritten address or an SSH alias. No server is asked."""

import os
import subprocess
from contextlib import suppress

from loops.git.commands import git
from loops.git.remotes import local_path

SSH_CONFIG_SECONDS = 10


def addresses_of(repository: str) -> list[str]:
    """The addresses of a local clone's remotes, or else the repository's own, after git's `insteadOf` rules."""
    path = local_path(repository)
    if path is None:
        return [os.fsdecode(git("ls-remote", "--get-url", "--", repository, as_operator=True)).strip()]
    git_dir = path / ".git" if (path / ".git").exists() else path
    listing = os.fsdecode(git("remote", "--verbose", git_dir=git_dir, as_operator=True))
    return [line.split()[1] for line in listing.splitlines() if "(fetch)" in line]


def ssh_host(alias: str) -> str:
    """The host that the operator's SSH configuration gives for a name, or else the name itself."""
    with suppress(OSError, subprocess.SubprocessError):
        shown = subprocess.run(
            ["ssh", "-G", "--", alias], stdin=subprocess.DEVNULL, capture_output=True, timeout=SSH_CONFIG_SECONDS
        )
        for line in shown.stdout.decode(errors="replace").splitlines():
            if line.startswith("hostname "):
                return line.removeprefix("hostname ").lower()
    return alias
