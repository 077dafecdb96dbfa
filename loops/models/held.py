from datetime import UTC, datetime
from typing import ClassVar

from django.db import models

# The most tries that a step gets, seconds apart, when it crashes or has a temporary failure.
MAX_ATTEMPTS = 5


def at_once() -> datetime:
    """A due time that has passed on every host, however its clock is set."""
    return datetime(2000, 1, 1, tzinfo=UTC)


class Leased(models.Model):
    """A row that moves through steps. Each step is done by the one worker with its lease: see `loops.engine.leases`."""

    # Subclasses that retry a failed step for hours, with `Lease.retry`, set a higher number.
    max_attempts: ClassVar[int] = MAX_ATTEMPTS

    # Empty once nothing is left to do.
    step = models.CharField(max_length=20, blank=True, db_index=True)
    # The id of the worker that has the lease. Empty if no worker has it.
    holder = models.CharField(max_length=64, blank=True)
    # A new random value each time the lease is taken, so that a worker's earlier lease is not mistaken for its current
    # one.
    token = models.UUIDField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=at_once)

    class Meta:
        abstract = True
