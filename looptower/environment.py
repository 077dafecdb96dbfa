"""Reads the settings that can be mistyped. A bad value raises ImproperlyConfigured, which names the variable."""

import os
import re
import warnings
from typing import Any, TypeVar

import environ
from django.core.exceptions import ImproperlyConfigured

Number = TypeVar("Number", int, float)

LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
SHORTEST_KEY = 32


def number(name: str, default: Number, *, least: Number, most: Number) -> Number:
    """Returns the variable as a number of the default's type, from `least` to `most`."""
    text = os.environ.get(name, "").strip()
    try:
        value = type(default)(text or default)
        if least <= value <= most:
            return value
    except ValueError:
        pass
    kind = "a whole number" if isinstance(default, int) else "a number"
    raise ImproperlyConfigured(f"{name} must be {kind} from {least:g} to {most:g}, not {text!r}.")


def log_level(name: str) -> str:
    level = os.environ.get(name, "").strip().upper() or "WARNING"
    if level not in LOG_LEVELS:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(LOG_LEVELS)}, not {level!r}.")
    return level


def choice(name: str, choices: tuple[str, ...]) -> str:
    """Returns the variable's value, which must be one of `choices`. The first is the default."""
    chosen = os.environ.get(name, "").strip().lower() or choices[0]
    if chosen not in choices:
        raise ImproperlyConfigured(f"{name} must be {' or '.join(choices)}, not {chosen!r}.")
    return chosen


def address(name: str) -> str:
    """Returns the variable as a URL with no path, or "" if it is unset."""
    url = os.environ.get(name, "").strip().lower().rstrip("/")
    if url and not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", url):
        raise ImproperlyConfigured(f"{name} must look like https://loops.example.com, with no path.")
    return url


def provider(issuer_name: str, client_name: str) -> tuple[str, str]:
    """Returns the OpenID Connect issuer and client id. Both must be set, or neither."""
    issuer, client = (os.environ.get(name, "").strip() for name in (issuer_name, client_name))
    if bool(issuer) != bool(client):
        raise ImproperlyConfigured(f"Set both {issuer_name} and {client_name}, or neither.")
    if issuer and not re.fullmatch(r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d+)?(/\S*)?", issuer):
        raise ImproperlyConfigured(f"{issuer_name} must look like https://login.example.com.")
    return issuer, client


def strong_key(key: str, name: str) -> str:
    """Returns the root key if it is long enough. Anyone with one exported receipt can test guesses at it."""
    if len(key.strip()) < SHORTEST_KEY:
        source = name if os.environ.get(name) else "The key in the home's keys/root.key"
        raise ImproperlyConfigured(
            f"{source} must have at least {SHORTEST_KEY} characters. Make one with: openssl rand -hex 32"
        )
    return key


def database(name: str) -> dict[str, Any]:
    """Returns Django's settings for the database URL in the variable. An error never shows the URL or its password."""
    try:
        with warnings.catch_warnings(action="ignore"):
            config: dict[str, Any] = environ.Env.db_url_config(os.environ[name].strip())
        if config.get("ENGINE") in ("django.db.backends.postgresql", "django.db.backends.sqlite3"):
            return config
    except (ValueError, ImproperlyConfigured):
        pass
    raise ImproperlyConfigured(f"{name} must look like postgres://USER:PASSWORD@HOST:PORT/NAME. Unset it for SQLite.")
