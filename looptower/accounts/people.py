"""Adds, invites and changes users. The pages, the API, commands and OpenID Connect all use these functions.

Every change first locks the installation's row, so that a rule such as "one admin stays" holds under concurrency.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from loops.errors import Forbidden, NotFound, Refused
from loops.installation import audit_log, roles
from loops.installation.roles import Caller, Role
from loops.models import Installation
from loops.text import clip
from looptower.accounts import names
from looptower.accounts.models import Invitation
from receipts.canonical import digest

LINK_LIFETIME = timedelta(days=7)


def everyone() -> QuerySet[User]:
    return User.objects.prefetch_related("groups").order_by("-is_active", "username")


def find(username: str) -> User:
    if user := User.objects.filter(username=username).first():
        return user
    raise NotFound(f"There is no user {clip(username, 60)!r}.")


def uses_provider(user: User) -> bool:
    """Whether the user is known to the OpenID Connect provider that is set now."""
    return user.identities.filter(issuer=settings.OIDC_ISSUER.rstrip("/")).exists()


def can_log_in(user: User) -> bool:
    return user.is_active and (user.has_usable_password() or uses_provider(user))


def admins() -> QuerySet[User]:
    return User.objects.filter(is_superuser=True, is_active=True)


def logins(user: User) -> list[str]:
    """The keys of the user's sessions that have not expired."""
    sessions = Session.objects.filter(expire_date__gt=timezone.now()).iterator()
    return [session.pk for session in sessions if session.get_decoded().get(SESSION_KEY) == str(user.pk)]


@contextmanager
def acting_as(caller: Caller, role: Role) -> Iterator[User]:
    """Opens a transaction, checks that the caller still has the role, and yields the caller's user.

    Another request may have taken the role away since this one began.
    """
    caller.require(role)
    with transaction.atomic():
        Installation.lock()
        user = find(caller.name)
        if not user.is_active:
            raise Forbidden("Your access was taken away.")
        Caller(caller.name, roles.role_of(user)).require(role)
        yield user


@transaction.atomic
def add(username: str, role: Role, *, by: str) -> User:
    """Adds a user who has no password."""
    username = names.clean(username)
    Installation.lock()
    _refuse_if_taken(username)
    if invitation := _invitation_like(username):
        raise Refused(f"{invitation.username} is invited already. Use that link, or have an admin withdraw it.")
    return _create(username, role, by=by)


@transaction.atomic
def change(username: str, *, by: str, role: Role | None = None, active: bool | None = None) -> User:
    """Changes a user's role, or removes or restores their access. None leaves that part as it is."""
    Installation.lock()
    user = find(username)
    old_role = roles.role_of(user)
    loses_admin_rights = active is False or (role is not None and role < Role.ADMIN)
    if loses_admin_rights and (reason := why_must_stay_admin(user)):
        raise Refused(reason)
    if role is not None and role != old_role:
        roles.give(user, role)
        _record(by, username, f"Changed the role from {old_role} to {role}.")
        # A link to this account was made for its old role, and only an admin's own links stay valid.
        _links_of(user).delete()
    if active is not None and active != user.is_active:
        user.is_active = active
        user.save(update_fields=["is_active"])
        _record(by, username, "Gave access back." if active else "Took access away.")
        # This also runs when access returns: an earlier release, or a login during the removal, can leave logins.
        user.tokens.all().delete()
        Session.objects.filter(pk__in=logins(user)).delete()
        _links_of(user).delete()
    return user


def why_must_stay_admin(user: User) -> str:
    """Why the user can be neither removed nor demoted. Empty if they can."""
    if not (user.is_superuser and user.is_active):
        return ""
    others = admins().exclude(pk=user.pk)
    if not others:
        return f"{user.username} is the last admin. Make somebody else an admin first."
    if can_log_in(user) and not any(can_log_in(other) for other in others):
        return f"{user.username} is the last admin who can log in. Make somebody else an admin first."
    return ""


@transaction.atomic
def save_password(user: User) -> None:
    """Stores the password that the user has chosen, which ends their other logins and any link to set one."""
    Installation.lock()
    # Saving every field could undo a removal or a demotion that happened since `user` was read.
    user.save(update_fields=["password"])
    Invitation.objects.filter(username=user.username).delete()
    _record(user.username, user.username, "Changed the password.")


@transaction.atomic
def invite(username: str, role: Role, *, by: str) -> str:
    """Returns the path of a link that makes a new account. It replaces an earlier link for exactly that name."""
    username = names.clean(username)
    Installation.lock()
    advice = "Choose another name. A forgotten password is reset on the People page, or with: looptower reset-password"
    _refuse_if_taken(username, advice)
    other = _invitation_like(username)
    if other and other.username != username:
        raise Refused(f"{other.username} is invited already. Choose another name, or withdraw that invitation.")
    _record(by, username, f"Invited as {role}.")
    return _make_link(username, role, by=by, is_reset=False)


@transaction.atomic
def reset_password(username: str, *, by: str) -> str:
    """Returns the path of a link with which anyone can set this user's password, and log in as them."""
    Installation.lock()
    user = find(username)
    refuse_if_removed(user)
    _record(by, username, "Made a link for a new password.")
    return _make_link(username, roles.role_of(user), by=by, is_reset=True)


def refuse_if_removed(user: User) -> None:
    if not user.is_active:
        raise Refused(f"{user.username} has no access. An admin can give it back on the People page.")


@transaction.atomic
def withdraw(username: str, *, by: str) -> None:
    """Ends the link for that name, whether it is an invitation or a password reset."""
    Installation.lock()
    if link := Invitation.objects.filter(username=username).first():
        link.delete()
        _record(by, username, "Withdrew the link for a new password." if link.is_reset else "Withdrew the invitation.")


def open_links() -> list[Invitation]:
    """The links that work. An invitation never opens an account that exists, so it ends once its name is taken."""
    taken = names.taken()
    links = Invitation.objects.filter(expires_at__gt=timezone.now()).order_by("username")
    return [link for link in links if link.is_reset or names.folded(link.username) not in taken]


def find_link(token_digest: str) -> Invitation | None:
    return next((link for link in open_links() if link.digest == token_digest), None)


@transaction.atomic
def use_link(token_digest: str, *, password_hash: str | None = None) -> User:
    """Uses a link up and returns its user. With no password, the caller must add another way to log in."""
    Installation.lock()
    link = find_link(token_digest)
    if link is None:
        raise NotFound("This link no longer works. Ask an admin for another.")
    link.delete()
    user = find(link.username) if link.is_reset else _create(link.username, Role.named(link.role), by=link.by)
    refuse_if_removed(user)
    if password_hash:
        user.password = password_hash
        user.save(update_fields=["password"])
    _record(user.username, user.username, f"Used the link from {link.by}.")
    return user


def _create(username: str, role: Role, *, by: str) -> User:
    user = User.objects.create(username=username, password=make_password(None))
    roles.give(user, role)
    _record(by, username, f"Added as {role}.")
    return user


def _refuse_if_taken(username: str, advice: str = "") -> None:
    if holder := names.taken().get(names.folded(username)):
        raise Refused(f"There is already a user {holder}. {advice}".strip())


def _invitation_like(username: str) -> Invitation | None:
    """The open invitation for this name or for another spelling of it. The exact spelling comes first."""
    alike = [link for link in open_links() if names.folded(link.username) == names.folded(username)]
    return min(alike, key=lambda link: link.username != username, default=None)


def _links_of(user: User) -> QuerySet[Invitation]:
    """The links that the user made, and the one that leads to their account."""
    return Invitation.objects.filter(Q(by=user.username) | Q(username=user.username))


def _make_link(username: str, role: Role, *, by: str, is_reset: bool) -> str:
    token = secrets.token_urlsafe(24)
    fields = {"role": str(role), "digest": digest(token), "by": by, "is_reset": is_reset}
    Invitation.objects.update_or_create(
        username=username, defaults=fields | {"expires_at": timezone.now() + LINK_LIFETIME}
    )
    return reverse("join", args=[token])


def _record(by: str, username: str, text: str) -> None:
    audit_log.record(by, audit_log.Area.USER, username, text)
