from django.db import models
from django.utils import timezone


class Held(models.Model):
    """Work that moves through steps, each done by the one worker that holds it. See `loops.steps`."""

    # Empty once nothing is left to do.
    step = models.CharField(max_length=20, blank=True, db_index=True)
    holder = models.CharField(max_length=64, blank=True)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True
