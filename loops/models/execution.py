import uuid
from functools import cached_property

from django.db import models
from django.utils import timezone
from pydantic import TypeAdapter

from harnesses.jobs import Result
from harnesses.models import Harness
from loops.models.iteration import Iteration

RESULT = TypeAdapter(Result)


def execution_id() -> str:
    return str(uuid.uuid4())


class Execution(models.Model):
    """One run on a harness, under an id that is chosen when it is claimed."""

    # Before it ends with one of `harnesses.jobs.Status`, or is settled without having started.
    PENDING, RUNNING, NOT_STARTED = "pending", "running", "not_started"
    OPEN = (PENDING, RUNNING)
    AGENT, REVIEWER = "agent", "reviewer"

    id = models.CharField(primary_key=True, max_length=36, default=execution_id)
    iteration = models.ForeignKey(Iteration, models.PROTECT, related_name="executions")
    role = models.CharField(max_length=20, default=AGENT)
    # The check that a reviewer runs for.
    check_name = models.CharField(max_length=64, blank=True)
    harness = models.ForeignKey(Harness, models.PROTECT, related_name="executions")
    host = models.CharField(max_length=100, blank=True)
    status = models.CharField(max_length=20, default=PENDING, db_index=True)
    prompt = models.TextField(blank=True)
    # How much of the runner's journal is in the event log.
    cursor = models.PositiveBigIntegerField(default=0)
    ended_with = models.JSONField(null=True)
    # Null means unknown. Cost is in micro-dollars.
    tokens = models.PositiveBigIntegerField(null=True)
    cost = models.PositiveBigIntegerField(null=True)
    cost_source = models.CharField(max_length=20, default="unknown")
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    heard_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.id

    @cached_property
    def result(self) -> Result | None:
        return RESULT.validate_python(self.ended_with) if self.ended_with else None
