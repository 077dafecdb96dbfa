"""Which addresses may be given a token."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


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
