"""Users, their roles, and invitations."""

import secrets
from datetime import timedelta

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from loops import changes, roles
from loops.errors import Invalid, NotFound, Refused
from loops.models import Installation
from loops.roles import Role
from loops.text import clip
from looptower.accounts.models import Invitation
from receipts.canonical import digest

INVITATION_LASTS = timedelta(days=7)


def check_name(username: str) -> None:
    try:
        User._meta.get_field("username").clean(username, None)
    except ValidationError as error:
        raise Invalid(f"{clip(username, 60)!r} cannot name a user. {error.messages[0]}") from None
    if username.lower() == changes.LOOPTOWER.lower():
        raise Invalid(f"{username} is the name under which Looptower records its own decisions.")


def everyone() -> QuerySet[User]:
    return User.objects.prefetch_related("groups").order_by("-is_active", "username")


def find(username: str) -> User:
    if user := User.objects.filter(username=username).first():
        return user
    raise NotFound(f"There is no user {clip(username, 60)!r}.")


def add(username: str, role: Role, *, by: str) -> User:
    """With no password."""
    user = User.objects.create(username=username, password=make_password(None))
    roles.give(user, role)
    changes.record(by, changes.Area.USER, username, f"Added as {role}.")
    return user


@transaction.atomic
def change(username: str, *, by: str, role: Role | None = None, active: bool | None = None) -> User:
    """An inactive user's logins and tokens end at once, and for good. The last admin stays one."""
    Installation.lock()
    user = find(username)
    was = roles.role_of(user)
    if (active is False or (role and role < Role.ADMIN)) and user.is_superuser and user.is_active:
        others = User.objects.filter(is_superuser=True, is_active=True).exclude(pk=user.pk)
        # One who has only a token could not open the pages.
        if not any(each.has_usable_password() or each.identities.exists() for each in others):
            raise Refused(f"{username} is the last admin who can log in. Make another first.")
    if role and role != was:
        roles.give(user, role)
        changes.record(by, changes.Area.USER, username, f"Changed the role from {was} to {role}.")
    if active is not None and active != user.is_active:
        user.is_active = active
        user.save(update_fields=["is_active"])
        changes.record(by, changes.Area.USER, username, "Gave access back." if active else "Took access away.")
    if not user.is_active:
        user.tokens.all().delete()
        logins = Session.objects.filter(expire_date__gt=timezone.now()).iterator()
        Session.objects.filter(
            pk__in=[s.pk for s in logins if s.get_decoded().get(SESSION_KEY) == str(user.pk)]
        ).delete()
    if not user.is_active or (role and role < was):
        # What they handed out must not outlast their right to do so, and nobody may let them back in.
        Invitation.objects.filter(by=username).delete()
        Invitation.objects.filter(username=username).delete()
    return user


@transaction.atomic
def invite(username: str, role: Role, *, by: str) -> str:
    """The link's path, which replaces any earlier one for that name. A user who exists keeps their role."""
    check_name(username := User.normalize_username(username.strip()))
    Installation.lock()
    if user := User.objects.filter(username__iexact=username).first():
        if not user.is_active:
            raise Refused(f"{user.username} has no access. Give it back first.")
        username, role = user.username, roles.role_of(user)
    token = secrets.token_urlsafe(24)
    fields = {"role": str(role), "digest": digest(token), "by": by, "expires_at": timezone.now() + INVITATION_LASTS}
    Invitation.objects.update_or_create(username=username, defaults=fields)
    changes.record(
        by, changes.Area.USER, username, "Made a link for a new password." if user else f"Invited as {role}."
    )
    return reverse("join", args=[token])


@transaction.atomic
def withdraw(username: str, *, by: str) -> None:
    if Invitation.objects.filter(username=username).delete()[0]:
        changes.record(by, changes.Area.USER, username, "Withdrew the invitation.")


def invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now()).order_by("username")


def accept(invitation: Invitation) -> User:
    """Uses it up. Call it in the transaction that gives the user a way to log in."""
    if not invitations().filter(digest=invitation.digest).delete()[0]:
        raise Refused("This invitation was already used.")
    changes.record(invitation.username, changes.Area.USER, invitation.username, f"Used the link from {invitation.by}.")
    user = User.objects.filter(username=invitation.username).first()
    return user or add(invitation.username, Role.named(invitation.role), by=invitation.by)
