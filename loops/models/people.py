from datetime import timedelta

from django.db import models
from django.utils import timezone


class Change(models.Model):
    """An entry of the audit log: who changed what, and when. It never holds a secret's value."""

    class Area(models.TextChoices):
        LOOP = "loop"
        GOAL = "goal"
        HARNESS = "harness"
        SECRET = "secret"
        INSTALLATION = "installation"
        USER = "user"

    by = models.CharField(max_length=150)
    area = models.CharField(max_length=20, choices=Area)
    # The name or id of what was changed.
    subject = models.CharField(max_length=150, blank=True)
    text = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.by}: {self.text}"


class Look(models.Model):
    """When a user last opened the digest page (`at`), and the start of the period that the page showed (`since`)."""

    # Page loads this close together are one visit, so that coming back from a goal shows the same digest.
    VISIT = timedelta(minutes=30)
    # How far back a user's first digest goes.
    FIRST_PERIOD = timedelta(days=1)

    user = models.CharField(primary_key=True, max_length=150)
    since = models.DateTimeField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.user} at {self.at}"
