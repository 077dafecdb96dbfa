from datetime import UTC, datetime

from django.db import models


def at_once() -> datetime:
    """A due time that has passed on every host, however its clock is set."""
    return datetime(2000, 1, 1, tzinfo=UTC)


class Held(models.Model):
    """Work that moves through steps, each done by the one worker that holds it. See `loops.engine.leases`."""

    # Empty once nothing is left to do.
    step = models.CharField(max_length=20, blank=True, db_index=True)
    holder = models.CharField(max_length=64, blank=True)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=at_once)

    class Meta:
        abstract = True
