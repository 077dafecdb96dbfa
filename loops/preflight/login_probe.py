"""Starts a harness's program without a prompt, to see whether it answers and is signed in."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from harnesses import control
from harnesses.models import Harness
from harnesses.protocol.job import BackendChoice, Caps, Job, Result
from loops import sandbox
from loops.definitions.schema import Definition
from loops.git.remove_tree import remove_tree
from loops.installation import secrets

# How long the program may run.
TIMEOUT_SECONDS = 25.0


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


def _job(harness: Harness, folder: Path, backend: BackendChoice, definition: Definition | None) -> Job:
    sandbox_spec = sandbox.for_trial(harness, folder / "private", backend, definition)
    fields = harness.kind, harness.arguments, str(folder / "checkout"), "", Caps(TIMEOUT_SECONDS, TIMEOUT_SECONDS)
    return Job("trial", *fields, model=harness.model, env=harness.env, sandbox=sandbox_spec, trial=True)
