"""Starts a harness's program without a prompt, to see whether it answers and is signed in."""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from harnesses import control
from harnesses.adapters import ADAPTERS
from harnesses.models import Harness
from harnesses.protocol.job import BackendChoice, Caps, Job, Result
from loops import sandbox
from loops.definitions.schema import Definition
from loops.git.remove_tree import remove_tree
from loops.installation import secrets

# How long the program may run.
TIMEOUT_SECONDS = 25.0
# A file with one of these in its name is taken to hold a login.
LOGIN_WORDS = ("auth", "cred", "token", "login")


def run(harness: Harness, search_path: str | None, backend: BackendChoice, definition: Definition | None) -> Result:
    """Starts the program in an empty folder, waits for it to end, and returns its result."""
    folder = Path(tempfile.mkdtemp(dir=settings.HOME, prefix="preflight-"))
    try:
        (folder / "checkout").mkdir()
        job = _job(harness, folder, backend, definition)
        env = job.env | secrets.fill_harness(harness) | ({"PATH": search_path} if search_path else {})
        control.start(folder / "trial", replace(job, env=env, redact=secrets.values()))
        while (result := control.collect(folder / "trial")) is None:
            time.sleep(0.02)
        return result
    finally:
        remove_tree(folder)


def links_out_of_reach(harness: Harness) -> Iterator[Path]:
    """Yields login files that link to a place where a sandboxed agent cannot write, and so cannot renew its token."""
    job = _job(harness, Path("/"), BackendChoice())
    login = ADAPTERS[harness.kind](job).login({"HOME": str(Path.home())} | harness.env)
    folders = [path.resolve() for path in (*login.writable, *map(Path, job.sandbox.writable))]
    for folder in filter(os.path.isdir, folders):
        for entry in sorted(folder.iterdir()):
            is_login = entry.is_symlink() and any(word in entry.name.lower() for word in LOGIN_WORDS)
            if is_login and not any(map(Path(os.path.realpath(entry)).is_relative_to, folders)):
                yield entry


def _job(harness: Harness, folder: Path, backend: BackendChoice, definition: Definition | None = None) -> Job:
    sandbox_spec = sandbox.for_trial(harness, folder / "private", backend, definition)
    fields = harness.kind, harness.arguments, str(folder / "checkout"), "", Caps(TIMEOUT_SECONDS, TIMEOUT_SECONDS)
    return Job("trial", *fields, model=harness.model, env=harness.env, sandbox=sandbox_spec, trial=True)
