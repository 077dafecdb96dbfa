from django.db import models
from django.utils import timezone

from loops.models.iteration import Iteration
from loops.models.loop import Loop

# Room for the longest name, with its port.
MAX_HOST = 300


class LoopHost(models.Model):
    """A host that a loop's commands reached at a trusted base, or that an admin allowed."""

    loop = models.ForeignKey(Loop, models.PROTECT, related_name="hosts")
    # A name or an address. It has a port unless that is 80 or 443.
    host = models.CharField(max_length=MAX_HOST)
    # Empty for a learned host.
    allowed_by = models.CharField(max_length=150, blank=True)
    # If set, no run reaches the host, and it is not learned again.
    pruned_by = models.CharField(max_length=150, blank=True)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["host"]
        constraints = [models.UniqueConstraint(fields=["loop", "host"], name="one_row_per_host_of_a_loop")]

    def __str__(self) -> str:
        return self.host

    @property
    def status(self) -> str:
        """`learned`, `allowed` or `pruned`."""
        if self.pruned_by:
            return "pruned"
        return "allowed" if self.allowed_by else "learned"

    @property
    def changed_by(self) -> str | None:
        """Who pruned or allowed the host. None for a learned one."""
        return self.pruned_by or self.allowed_by or None


class RefusedHost(models.Model):
    """A host that one of an iteration's runs asked for, and that its proxy refused. An agent may have chosen it."""

    class Source(models.TextChoices):
        AGENT = "agent", "the agent"
        SETUP = "setup", "setup"
        CHECK = "check", "the check"
        REVIEWER = "reviewer", "the review"
        RAIL = "rail", "the rail"
        GATE = "gate", "the gate"
        PROCEDURE = "procedure", "the procedure's program"

    iteration = models.ForeignKey(Iteration, models.PROTECT, related_name="refused_hosts")
    host = models.CharField(max_length=MAX_HOST)
    source = models.CharField(max_length=20, choices=Source)
    # The name of the check or the rail.
    name = models.CharField(max_length=64, blank=True)
    # True for a local port or an address that is not public. Only the loop's `network` key can allow those.
    is_private = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["iteration", "host", "source", "name"], name="one_row_per_refusal")
        ]

    def __str__(self) -> str:
        return self.host

    @property
    def asked_by(self) -> str:
        """The run that asked for the host, as a phrase."""
        label = self.Source(self.source).label
        return f"{label} `{self.name}`" if self.name else label
