from django.contrib.auth.models import User
from django.db import models


class Token(models.Model):
    """An API token. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The most that it may do. It never does more than its user may.
    role = models.CharField(max_length=20, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.role} token of {self.user}"


class FirstAdminLink(models.Model):
    """The digest of the link that `looptower up` last printed. Using the link deletes it."""

    digest = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return "link for the first admin"
