import json
from functools import cached_property, lru_cache

from django.db import models
from django.urls import reverse
from django.utils import timezone

from loops.definitions.schema import Definition
from loops.models.held import at_once


class Loop(models.Model):
    class Autonomy(models.TextChoices):
        """Lowest first."""

        READINESS = "readiness"
        MANUAL = "manual"
        SCHEDULED = "scheduled"
        AUTONOMOUS = "autonomous"

    name = models.CharField(max_length=64, unique=True)
    # Null only inside the transaction that creates the loop.
    latest = models.ForeignKey("LoopRevision", models.PROTECT, null=True, related_name="+")
    autonomy = models.CharField(max_length=20, choices=Autonomy, default=Autonomy.MANUAL)
    # Its record starts at its last demotion. What can demote it counts from its last change of level.
    record_since = models.DateTimeField(default=at_once)
    level_since = models.DateTimeField(default=at_once)
    stopped_in_a_row = models.PositiveIntegerField(default=0)
    # Results that qualified for publishing unaided, of which a sample is held back.
    unflagged_results = models.PositiveIntegerField(default=0)
    paused = models.BooleanField(default=False)
    paused_by = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # When it last had a turn, for sharing a harness fairly.
    claimed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("loop", args=[self.name])

    @property
    def revision(self) -> "LoopRevision":
        assert self.latest is not None
        return self.latest


class LoopRevision(models.Model):
    """One version of a LOOP.md. Never edited."""

    loop = models.ForeignKey(Loop, models.PROTECT, related_name="revisions")
    number = models.PositiveIntegerField()
    source = models.TextField()
    parsed = models.JSONField()
    # The file that it was applied from, if any. A relative `repository` starts at its folder.
    path = models.TextField(blank=True)
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["loop", "number"], name="one_loop_revision_per_number")]

    def __str__(self) -> str:
        return f"{self.loop} revision {self.number}"

    @cached_property
    def definition(self) -> Definition:
        return _definition(json.dumps(self.parsed))


@lru_cache(maxsize=2000)
def _definition(parsed: str) -> Definition:
    return Definition.model_validate(json.loads(parsed))
