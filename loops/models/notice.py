from typing import Any

from django.db import models
from django.db.models import Case, Q, Value, When
from django.utils import timezone

from loops.models.escalation import Escalation
from loops.models.held import Leased


class Notice(Leased):
    """One notification for one receiver. It is stored along with the change that it reports, and sent later."""

    SEND = "send"
    max_attempts = 80

    class Status(models.TextChoices):
        WAITING = "waiting"
        # An attempt failed, and another will follow.
        FAILING = "failing"
        GIVEN_UP = "given_up"
        SENT = "sent"
        # Its inbox item closed before it was sent.
        DROPPED = "dropped"

    # The stored secret that holds the receiver's Apprise URL.
    receiver = models.CharField(max_length=64)
    # Names what the notice is about, so that no receiver gets the same notice twice.
    subject = models.CharField(max_length=200)
    text = models.TextField()
    path = models.CharField(max_length=200)
    # A report is always sent whole and by itself. Other notices can be combined into one message. If that message only
    # gave their number, `was_only_counted` is true.
    is_report = models.BooleanField(default=False)
    was_only_counted = models.BooleanField(default=False)
    # How many characters of the text have arrived, by the position of each URL in the receiver's secret.
    delivered = models.JSONField(default=dict)
    # The notice is dropped if this inbox item closes before it is sent.
    item = models.ForeignKey(Escalation, models.PROTECT, null=True, related_name="notices")
    sent_at = models.DateTimeField(null=True)
    failure = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["receiver", "subject"], name="one_notice_per_subject")]

    def __str__(self) -> str:
        return f"{self.subject} to {self.receiver}"

    @classmethod
    def with_status(cls) -> models.QuerySet[Any]:
        """All notices, each with its `Status` in the annotation `status`."""
        status = Case(
            When(sent_at__isnull=False, then=Value(cls.Status.SENT)),
            When(item__closed_at__isnull=False, then=Value(cls.Status.DROPPED)),
            When(step="", then=Value(cls.Status.GIVEN_UP)),
            When(~Q(failure=""), then=Value(cls.Status.FAILING)),
            default=Value(cls.Status.WAITING),
        )
        return cls.objects.annotate(status=status)
