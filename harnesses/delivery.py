"""The runner's last act: writing its result, which may have to wait for room on the disk."""

import time
from dataclasses import replace
from pathlib import Path

from harnesses import files
from harnesses.jobs import Result
from harnesses.journal import Journal

# Seconds. After this the runner exits, and the run is salvaged from the progress that it could save.
WAIT_FOR_ROOM = 3600.0
RETRY = 0.5


def deliver(folder: Path, result: Result, journal: Journal, patience: float = WAIT_FOR_ROOM) -> None:
    for sent in (files.BUNDLE, files.REQUEST):
        (folder / sent).unlink(missing_ok=True)
    until = time.monotonic() + patience
    while True:
        journal.flush()
        # Nothing is read from the journal after the result, so the result has to tell what is missing there.
        detail = f"{result.detail} {journal.loss()}".strip() if journal.trouble else result.detail
        try:
            return files.write_result(folder / files.RESULT, replace(result, detail=detail))
        except OSError:
            if time.monotonic() >= until:
                raise
        time.sleep(RETRY)
