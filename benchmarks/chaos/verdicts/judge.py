"""Judges a commit without Looptower: in a fresh clone, with a fresh setup, the base's tests and no faults."""

import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.chaos.verdicts import project
from tests.support.repos import git


def passes(repository: Path, commit: str, base: str, server: str) -> bool:
    """The server strikes no fault outside the installation's home, and the timing test always passes there."""
    with tempfile.TemporaryDirectory(prefix="chaos-judge-") as clone:
        git(clone, "clone", "--quiet", "--no-checkout", "--template=", str(repository), ".")
        git(clone, "checkout", "--quiet", commit)
        git(clone, "checkout", "--quiet", base, "--", *project.TESTS)
        env = os.environ | {"SERVER": server}
        return all(
            subprocess.run(["sh", "-c", script], cwd=clone, env=env, capture_output=True).returncode == 0
            for script in (project.SETUP, project.RUN_CHECK)
        )


def is_published(repository: Path, commit: str) -> bool:
    command = ["git", "-C", str(repository), "for-each-ref", "--points-at", commit, "refs/heads"]
    return bool(subprocess.run(command, capture_output=True).stdout)
