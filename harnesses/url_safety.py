"""Which addresses may be given a token."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin(url: str) -> tuple[str, str | None, int | None]:
    """Returns the URL's scheme, host and port. The scheme is empty if the URL is malformed or ambiguous."""
    # Parsers disagree about the host where there is a login or a backslash.
    with suppress(ValueError):
        parts = urlsplit(url)
        if "@" not in parts.netloc and "\\" not in parts.netloc:
            return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    return "", None, None


def fault(url: str, example: str = "https://agents.example.com/api/harness") -> str:
    """Returns why the URL cannot be a server's address, or "" if it can.

    The answer never repeats the URL, which may hold a token.
    """
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not url.isprintable() or " " in url:
        return f"Give the server's address, such as {example}."
    if parts.username is not None or parts.query or parts.fragment:
        return "Leave the login and the query out of the address. The token goes in a stored secret."
    return "" if parts.scheme == "https" or is_loopback(url) else "Use https: only a server on loopback may use http."
