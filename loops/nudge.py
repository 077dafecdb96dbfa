"""Wakes a worker. A message is only a nudge: the sweep sends it again if it is lost."""

import logging

from celery import current_app
from django.db import transaction
from kombu.exceptions import OperationalError

log = logging.getLogger(__name__)

# Both workers read `control`. An execute worker also reads `execute.HOST`, for steps that need its disk.
CONTROL, EXECUTE, VERIFY = "control", "execute", "verify"


def queues(role: str, host: str) -> list[str]:
    return [CONTROL, role, f"{role}.{host}"]


def nudge(task: str, *args: object, queue: str) -> None:
    """Sends the task of that name once the current transaction commits."""

    def send() -> None:
        try:
            current_app.send_task(f"loops.{task}", args, queue=queue, retry=False)
        except (OperationalError, OSError) as error:
            log.warning("The broker did not take a message, which the sweep will send again: %s", error)

    transaction.on_commit(send)
