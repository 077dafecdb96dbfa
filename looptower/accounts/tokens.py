"""API tokens."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from loops import changes, roles
from loops.errors import NotFound
from loops.roles import Caller, Role
from loops.text import accept
from looptower.accounts import people
from looptower.accounts.models import Token
from receipts.canonical import digest


@transaction.atomic
def create(username: str, role: Role | None = None, *, by: str = changes.LOOPTOWER, label: str = "") -> str:
    """A token with that role, or else the user's own. The user is created, or raised to the role, if needed."""
    people.check_name(username)
    label = accept(label, "label", 100).strip()
    user = User.objects.filter(username=username).first() or people.add(username, role or Role.VIEWER, by=by)
    role = role or roles.role_of(user)
    if role > roles.role_of(user):
        people.change(username, role=role, by=by)
    token = f"lt_{secrets.token_urlsafe(32)}"
    made = user.tokens.create(digest=digest(token), role=str(role), label=label)
    changes.record(by, changes.Area.USER, username, f"Made token {made.pk}, with the {role} role.")
    return token


def within_reach(caller: Caller) -> QuerySet[Token]:
    """An admin sees and revokes everyone's, and anyone else their own."""
    every = Token.objects.select_related("user").order_by("-id")
    return every if caller.role is Role.ADMIN else every.filter(user__username=caller.name)


@transaction.atomic
def revoke(token_id: int, caller: Caller) -> None:
    if (token := within_reach(caller).filter(pk=token_id).first()) is None:
        raise NotFound(f"There is no token {token_id} that you can revoke.")
    changes.record(caller.name, changes.Area.USER, token.user.username, f"Revoked token {token.pk}.")
    token.delete()


def caller_for(token: str) -> Caller | None:
    found = Token.objects.select_related("user").filter(digest=digest(token), user__is_active=True).first()
    if found is None:
        return None
    if found.used_at is None or timezone.now() - found.used_at > timedelta(hours=1):
        Token.objects.filter(pk=found.pk).update(used_at=timezone.now())
    return Caller(found.user.username, min(Role.named(found.role), roles.role_of(found.user)))
