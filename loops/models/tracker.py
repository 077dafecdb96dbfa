"""What Looptower keeps of its dealings with GitHub and Linear."""

from django.db import models
from django.utils import timezone

from loops.definitions.forges import Forge
from loops.models.goal import Goal
from loops.models.held import Held, at_once


class Quota(models.Model):
    """One credential's wait, shared by every loop and process that uses it."""

    # A keyed digest of the API's address and the token.
    credential = models.CharField(primary_key=True, max_length=64)
    held_until = models.DateTimeField(default=at_once)
    detail = models.TextField(blank=True)
    next_write_at = models.DateTimeField(default=at_once)

    def __str__(self) -> str:
        return self.credential[:12]


class Reply(models.Model):
    """What an address last answered, for conditional requests."""

    # A digest of the credential and the address.
    key = models.CharField(primary_key=True, max_length=64)
    etag = models.TextField()
    value = models.JSONField(null=True)
    stored_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.etag


class Write(Held):
    """Something to be said on a tracker, recorded before it is sent. A later wish of the same kind replaces it."""

    WRITE = "write"

    class Kind(models.TextChoices):
        COMMENT = "comment", "The evidence comment"
        MARK = "mark", "The item's state or label"
        LINK = "link", "The link to the pull request"
        STATUS = "status", "The commit status"

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="writes")
    kind = models.CharField(max_length=20, choices=Kind)
    # The state or label, the address, or the commit.
    subject = models.TextField(blank=True)
    # Counts the wishes, so that one made during a send is not lost.
    version = models.PositiveIntegerField(default=1)
    # Of a comment: its id once known, and the digest of its text.
    remote_id = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, blank=True)
    failures = models.PositiveIntegerField(default=0)
    failure = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["goal", "kind"], name="one_write_per_kind")]

    def __str__(self) -> str:
        return f"{self.kind} for {self.goal_id}"


class PullRequest(Held):
    """One that a goal opened. Its step is due again while it is open, and for a while after it was closed."""

    WATCH = "watch"

    class State(models.TextChoices):
        OPEN = "open"
        MERGED = "merged"
        CLOSED = "closed"

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="pull_requests")
    opened_under = models.JSONField()
    number = models.PositiveBigIntegerField()
    url = models.TextField()
    branch = models.TextField()
    state = models.CharField(max_length=20, choices=State, default=State.OPEN)
    # Of the body as Looptower wrote it. One that a person has edited is left alone.
    digest = models.CharField(max_length=64)
    # The reviews that have revised the goal, and what they added to its text.
    reviews = models.JSONField(default=list)
    requests = models.TextField(blank=True)
    # Why the last look failed, or why a request for changes starts no round.
    failure = models.TextField(blank=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["goal", "number"], name="one_row_per_pull_request")]

    def __str__(self) -> str:
        return f"#{self.number}"

    @property
    def forge(self) -> Forge:
        """The loop's current one, for its secret, unless that is gone or names another project."""
        then, now = Forge.model_validate(self.opened_under), self.goal.loop.revision.definition.github
        return now if now and (now.api_url, now.project) == (then.api_url, then.project) else then
