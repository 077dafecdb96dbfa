"""The runner's last act: writing its result, which may have to wait for room on the disk."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harnesses.protocol import run_folder
from harnesses.protocol.job import Result
from harnesses.protocol.journal import Journal

# Seconds. After this the runner exits, and the run is salvaged from the progress that it could save.
WAIT_FOR_ROOM = 3600.0
RETRY = 0.5


def deliver(folder: Path, result: Result, journal: Journal, patience: float = WAIT_FOR_ROOM) -> None:
    """Writes the result, and retries for up to `patience` seconds while that fails. Then it raises the OSError."""
    for sent in (run_folder.BUNDLE, run_folder.REQUEST):
        (folder / sent).unlink(missing_ok=True)
    until = time.monotonic() + patience
    while True:
        try:
            _write(folder, result, journal)
        except OSError:
            if time.monotonic() >= until:
                raise
        else:
            (folder / run_folder.WAITING).unlink(missing_ok=True)
            return
        # A full disk usually still takes an empty file. It tells the controller that it may clean up after the agent.
        with suppress(OSError):
            (folder / run_folder.WAITING).touch()
        time.sleep(RETRY)


def _write(folder: Path, result: Result, journal: Journal) -> None:
    journal.flush()
    if journal.trouble:
        # Space can be freed at any moment, so the journal is flushed a last time after a trial has shown that the
        # result fits.
        run_folder.write_result(folder / run_folder.TRIAL, result, durable=False)
        journal.flush()
        (folder / run_folder.TRIAL).unlink()
    # Nothing is read from the journal after the result, so the result has to tell what is missing there.
    detail = f"{result.detail} {journal.loss()}".strip() if journal.trouble else result.detail
    run_folder.write_result(folder / run_folder.RESULT, replace(result, detail=detail))
