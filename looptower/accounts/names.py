"""Which names a new user can have. Names that differ only in case or in their Unicode form count as one."""

import unicodedata

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from loops.errors import Invalid
from loops.installation import audit_log
from loops.text import clip

MAX_NAME_LENGTH = 150


def clean(typed: str) -> str:
    """The name as it is stored, which is also how the login form reads it. Raises Invalid if no user can have it."""
    name = User.normalize_username(typed.strip()[: MAX_NAME_LENGTH + 1])
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError as error:
        raise Invalid(f"{clip(name, 60)!r} cannot name a user. {error.messages[0]}") from None
    if folded(name) == folded(audit_log.LOOPTOWER):
        raise Invalid(f"{name} is the name under which Looptower records its own decisions.")
    return name


def folded(name: str) -> str:
    """Returns a form of the name that is equal for all names that count as one.

    The comparison happens here and not in a query, because SQLite folds only the case of ASCII letters.
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).upper().casefold())


def taken() -> dict[str, str]:
    """The name of every user, with or without access, by its folded form."""
    return {folded(name): name for name in User.objects.order_by("-id").values_list("username", flat=True)}
