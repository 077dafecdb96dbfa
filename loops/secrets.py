"""Stored secrets: encrypted at rest, and readable only by the steps that need them."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction

from harnesses.redaction import Redactor
from loops import changes, text
from loops.definitions.values import looks_like_a_token
from loops.errors import Invalid, Refused
from loops.models import Secret
from receipts import keys

MAX_BYTES = 64 * 1024


def validate(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise Invalid("A secret's name is up to 64 letters, digits, - and _, and starts with a letter or digit.")
    if looks_like_a_token(name):
        raise Invalid("That name looks like a token. Give the secret a short name, and the token as its value.")
    if not text.accept(value, "secret", MAX_BYTES).strip():
        raise Invalid("The secret's value is empty.")


@transaction.atomic
def store(name: str, value: str, *, by: str = changes.LOOPTOWER) -> Secret:
    validate(name, value)
    changes.record(by, changes.Area.SECRET, name, "Set its value.")
    ciphertext = _cipher().encrypt(value.encode()).decode()
    return Secret.objects.update_or_create(name=name, defaults={"ciphertext": ciphertext})[0]


def unset(names: Iterable[str]) -> list[str]:
    wanted = set(names)
    return sorted(wanted - set(Secret.objects.filter(name__in=wanted).values_list("name", flat=True)))


def how_to_set(name: str) -> str:
    return f"The secret {name!r} is not stored. Add it with: looptower secret set {name}"


def fill(variables: Mapping[str, str]) -> dict[str, str]:
    """Turns {variable: a secret's name} into {variable: its value}."""
    stored = {secret.name: _open(secret) for secret in Secret.objects.filter(name__in=variables.values())}
    for name in variables.values():
        if name not in stored:
            raise Refused(how_to_set(name))
    return {variable: stored[name] for variable, name in variables.items()}


def value(name: str) -> str:
    return fill({name: name})[name]


def values() -> list[str]:
    """Every value to keep out of output. One that this key cannot open was given to no run."""
    readable = []
    for secret in Secret.objects.all():
        with suppress(Refused):
            readable.append(_open(secret))
    return readable


def redactor() -> Callable[[str], str]:
    return Redactor(values()).text


def redact(message: str) -> str:
    return redactor()(message)


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(keys.derive("secrets")))


def _open(secret: Secret) -> str:
    try:
        return _cipher().decrypt(secret.ciphertext).decode()
    except InvalidToken:
        raise Refused(
            f"The secret {secret.name!r} was stored under another key. Put that key back, or set the secret again."
        ) from None
