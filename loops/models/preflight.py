from django.db import models
from django.utils import timezone

from harnesses.models import Harness
from loops.models.held import Leased
from loops.models.loop import Loop, LoopRevision


class PreflightRequest(Leased):
    """A request for a preflight, from a host with no execute worker to one that has one.

    The row is deleted once the request is answered.
    """

    ANSWER = "preflight"

    # Only one of these is set: a loop's revision, or a harness whose connection is to be tested.
    revision = models.ForeignKey(LoopRevision, models.CASCADE, null=True, related_name="+")
    harness = models.ForeignKey(Harness, models.CASCADE, null=True, related_name="+")
    base = models.TextField(blank=True)
    report = models.JSONField(null=True)
    # After this time, nobody is waiting for the answer.
    expires_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"preflight of {self.revision or self.harness}"


class ShownPreflight(models.Model):
    """The last preflight that a person ran on a loop's page, kept so that a reload need not run it again."""

    loop = models.OneToOneField(Loop, models.CASCADE, primary_key=True, related_name="+")
    revision = models.ForeignKey(LoopRevision, models.CASCADE, related_name="+")
    report = models.JSONField()
    made_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"preflight of {self.revision}"
