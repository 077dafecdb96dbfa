"""Wakes a worker with a Celery message. The work itself is in the database, so a lost message is just sent again."""

import logging
import time

from celery import current_app
from django.db import transaction

log = logging.getLogger(__name__)

# The names of the queues. Every worker reads `control`. An execute worker also reads `execute.HOST`, for steps that
# need its disk.
CONTROL, EXECUTE, VERIFY = "control", "execute", "verify"

# Seconds without sending after a failure, so that a request with many nudges waits for a silent broker only once.
PAUSE_SECONDS = 1.0
_paused_until = 0.0


def queues(role: str, host: str) -> list[str]:
    """Returns the names of the broker's queues that a worker with the given role and host reads."""
    return [CONTROL, role, f"{role}.{host}"]


def nudge(task: str, *args: object, queue: str) -> None:
    """Sends the task of that name once the current transaction commits."""

    def send() -> None:
        global _paused_until
        if time.monotonic() < _paused_until:
            return
        try:
            current_app.send_task(f"loops.{task}", args, queue=queue, retry=False)
        except Exception as error:  # The work is committed, so no fault of the broker's may fail its caller.
            _paused_until = time.monotonic() + PAUSE_SECONDS
            log.warning("The broker did not take a message, which the sweep will send again: %s", error)

    transaction.on_commit(send)
