"""API tokens."""

import secrets

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from loops import roles
from loops.errors import Invalid
from loops.roles import Caller, Role
from looptower.accounts.models import Token
from receipts.canonical import digest


@transaction.atomic
def create(username: str, role: Role | None = None) -> str:
    """A token with that role, or else the user's own. The user is created, or raised to the role, if needed."""
    try:
        User._meta.get_field("username").clean(username, None)
    except ValidationError as error:
        raise Invalid(f"{username!r} cannot name a user. {error.messages[0]}") from None
    user, is_new = User.objects.get_or_create(username=username, defaults={"password": make_password(None)})
    role = role or roles.role_of(user)
    if is_new or role > roles.role_of(user):
        roles.give(user, role)
    token = f"lt_{secrets.token_urlsafe(32)}"
    user.tokens.create(digest=digest(token), role=str(role))
    return token


def caller_for(token: str) -> Caller | None:
    found = Token.objects.select_related("user").filter(digest=digest(token), user__is_active=True).first()
    return Caller(found.user.username, min(Role[found.role.upper()], roles.role_of(found.user))) if found else None
