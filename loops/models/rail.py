from django.db import models
from django.utils import timezone

from loops.models.goal import Goal
from loops.models.held import Leased
from loops.models.iteration import Iteration
from loops.models.loop import Loop


class Block(models.Model):
    """One thing that a rail blocked. It stays after the iteration's events have expired."""

    loop = models.ForeignKey(Loop, models.PROTECT, related_name="blocks")
    iteration = models.ForeignKey(Iteration, models.PROTECT, related_name="+")
    rail = models.CharField(max_length=64)
    point = models.CharField(max_length=20)
    on_block = models.CharField(max_length=20)
    detail = models.TextField()
    call = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["loop", "rail", "-id"], name="blocks_of_a_rail")]

    def __str__(self) -> str:
        return f"{self.rail} at {self.point}"


class Teardown(Leased):
    """A goal's pending run of its `teardown` rails, which is created when the goal ends."""

    TEARDOWN = "teardown"

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="+")
    # The goal's state and reason when it ended. It may have been reopened since.
    state = models.CharField(max_length=20)
    reason = models.CharField(max_length=40)

    def __str__(self) -> str:
        return f"teardown of {self.goal_id}"
