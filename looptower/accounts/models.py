"""API tokens, one-time links and OpenID Connect identities. Users are Django's own."""

from django.contrib.auth.models import User
from django.db import models


class Token(models.Model):
    """An API token. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The highest role that the token grants. It never grants more than its user has.
    role = models.CharField(max_length=20, editable=False)
    label = models.CharField(max_length=100, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # Updated at most once an hour, so that requests which only read seldom write.
    used_at = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return f"{self.role} token of {self.user}"


class FirstAdminLink(models.Model):
    """The digest of the link that `looptower up` last printed. Using the link deletes it."""

    digest = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return "link for the first admin"


class Invitation(models.Model):
    """A link that makes a new account, or resets the password of one that exists. Using it deletes it."""

    username = models.CharField(max_length=150, unique=True)
    role = models.CharField(max_length=20)
    digest = models.CharField(max_length=64, unique=True)
    by = models.CharField(max_length=150)
    is_reset = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"invitation for {self.username}"


class Identity(models.Model):
    """A user as an OpenID Connect provider knows them.

    Unlike an email address, the subject, which is the provider's id for the user, is never given to someone else.
    """

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]

    def __str__(self) -> str:
        return f"{self.user} at {self.issuer}"
