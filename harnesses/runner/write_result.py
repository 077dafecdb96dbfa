"""Writes the runner's result file at the end of a run, and waits for disk space if necessary."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harnesses.protocol import run_folder
from harnesses.protocol.job import Result
from harnesses.protocol.journal import Journal

# Seconds. After this the runner exits, and a worker rebuilds the result from the progress that was saved.
WAIT_FOR_ROOM = 3600.0
RETRY_SECONDS = 0.5


def deliver(folder: Path, result: Result, journal: Journal, timeout: float = WAIT_FOR_ROOM) -> None:
    """Writes the result, and retries for up to `timeout` seconds while that fails. Then it raises the OSError."""
    for sent in (run_folder.BUNDLE, run_folder.REQUEST):
        (folder / sent).unlink(missing_ok=True)
    until = time.monotonic() + timeout
    while True:
        try:
            _write(folder, result, journal)
        except OSError:
            if time.monotonic() >= until:
                raise
        else:
            (folder / run_folder.WAITING).unlink(missing_ok=True)
            return
        # An empty file can usually be made even on a full disk. This one tells the worker that the agent has ended, so
        # the worker may clean up to free space.
        with suppress(OSError):
            (folder / run_folder.WAITING).touch()
        time.sleep(RETRY_SECONDS)


def _write(folder: Path, result: Result, journal: Journal) -> None:
    journal.flush()
    if journal.write_error:
        # Space can be freed at any moment, so the journal is flushed a last time after a trial write has shown that
        # the result fits.
        run_folder.write_result(folder / run_folder.TRIAL, result, durable=False)
        journal.flush()
        (folder / run_folder.TRIAL).unlink()
    # The journal is not read again once the result exists, so the result must say how many events were lost.
    detail = f"{result.detail} {journal.loss()}".strip() if journal.write_error else result.detail
    run_folder.write_result(folder / run_folder.RESULT, replace(result, detail=detail))
