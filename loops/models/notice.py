from django.db import models
from django.utils import timezone

from loops.models.escalation import Escalation
from loops.models.held import at_once


class Notice(models.Model):
    """One thing to tell one receiver. It is stored with the change that it reports, and sent afterwards."""

    # The stored secret that holds the receiver's Apprise URL.
    receiver = models.CharField(max_length=64)
    # What it is about, so that nothing is told twice.
    subject = models.CharField(max_length=200)
    text = models.TextField()
    path = models.CharField(max_length=200)
    # It is dropped if this item closes first.
    item = models.ForeignKey(Escalation, models.PROTECT, null=True, related_name="notices")
    attempts = models.PositiveIntegerField(default=0)
    # Null once it was sent, dropped or given up.
    due_at = models.DateTimeField(null=True, default=at_once, db_index=True)
    sent_at = models.DateTimeField(null=True)
    failure = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["receiver", "subject"], name="one_notice_per_subject")]

    def __str__(self) -> str:
        return f"{self.subject} to {self.receiver}"
