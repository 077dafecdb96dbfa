"""The Beat process, which sends the tick."""

import logging
import sys
import time
from typing import Any

from celery import beat, schedules
from django.db import Error, connection
from django.utils import timezone
from django_celery_beat.schedulers import DatabaseScheduler, ModelEntry

from loops.installation import heartbeats
from loops.models import Heartbeat
from looptower.celery import app
from looptower.processes import shutdown

log = logging.getLogger(__name__)

# Seconds between two queries for a changed schedule, and between two checks that a worker is alive.
ASK_EVERY = 5.0


class Entry(ModelEntry):  # type: ignore[misc]
    def is_due(self) -> Any:
        # After the clock is set back, Beat would stay silent until it had caught up with the last run.
        if self.model.enabled and self.last_run_at > timezone.now():
            return schedules.schedstate(True, 1.0)
        return super().is_due()


class Scheduler(DatabaseScheduler):  # type: ignore[misc]
    """Beat's database scheduler, made to query only every few seconds and to survive outages and clock changes."""

    Entry = Entry

    _clock = _trust_schedule_until = _trust_workers_until = 0.0

    def tick(self) -> Any:
        # The heap holds times of day, which are all too late once the clock is set back.
        if time.time() < self._clock:
            self._heap = None
        self._clock = time.time()
        try:
            wait = super().tick()
        except Error as error:
            log.warning("The database does not answer: %s", error)
            connection.close()
            self._heap = None
            return 1.0
        # Beat aims a little early, and would wake again for the remainder.
        return wait and wait + 0.02

    def schedule_changed(self) -> bool:
        if time.monotonic() < self._trust_schedule_until:
            return False
        self._trust_schedule_until = time.monotonic() + ASK_EVERY
        return bool(super().schedule_changed())

    def apply_entry(self, entry: ModelEntry, producer: Any = None) -> None:
        if time.monotonic() >= self._trust_workers_until:
            # With no worker to take them, ticks would only pile up.
            if not _has_workers():
                return
            self._trust_workers_until = time.monotonic() + ASK_EVERY
        super().apply_entry(entry, producer)


def _has_workers() -> bool:
    try:
        return any(pulse.role != Heartbeat.Role.TICK for pulse in heartbeats.alive())
    except Error:
        connection.close()
        return False


def run() -> None:
    shutdown.on_stop(sys.exit)
    beat.Service(app, scheduler_cls=app.conf.beat_scheduler).start()
