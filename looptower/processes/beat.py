"""The Beat process, which sends the tick."""

import sys
from typing import Any

from celery import beat, schedules
from django.utils import timezone
from django_celery_beat.schedulers import DatabaseScheduler, ModelEntry

from loops import heartbeats
from loops.models import Heartbeat
from looptower.celery import app
from looptower.processes import lifeline


class Entry(ModelEntry):  # type: ignore[misc]
    def is_due(self) -> Any:
        # After the clock is set back, Beat would stay silent until it had caught up with the last run.
        if self.model.enabled and self.last_run_at > timezone.now():
            return schedules.schedstate(True, 1.0)
        return super().is_due()


class Scheduler(DatabaseScheduler):  # type: ignore[misc]
    Entry = Entry

    def apply_entry(self, entry: Entry, producer: Any = None) -> None:
        # With no worker to take them, ticks would only pile up.
        if any(pulse.role != Heartbeat.Role.TICK for pulse in heartbeats.alive()):
            super().apply_entry(entry, producer)


def run() -> None:
    lifeline.on_stop(sys.exit)
    beat.Service(app, scheduler_cls=app.conf.beat_scheduler).start()
