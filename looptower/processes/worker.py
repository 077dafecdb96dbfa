"""A Celery worker process of one role."""

from typing import Any

from celery import signals
from celery.worker import state
from django.conf import settings
from django.db import close_old_connections

from loops import nudge, worker
from looptower.celery import app
from looptower.processes import lifeline


def run(role: str) -> None:
    signals.task_prerun.connect(_drop_broken_connections)
    # Unlike `app.Worker`, this leaves logging and signals alone, and prints no banner.
    controller = app.WorkController(
        hostname=f"{role}@{settings.HOST}",
        queues=nudge.queues(role, settings.HOST),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    lifeline.on_stop(_wind_down)
    worker.start(role)
    try:
        controller.start()
    finally:
        worker.end()


def _wind_down() -> None:
    worker.wind_down()
    state.should_stop = 0  # The exit code with which Celery's loop ends.


def _drop_broken_connections(**_: Any) -> None:
    close_old_connections()
