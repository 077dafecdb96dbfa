"""Reads the JSON in which a revision's definition is stored."""

from typing import Any

from loops.definitions.parser import front_matter_of
from loops.definitions.servers import PUBLIC_API
from loops.errors import UserError


def without_default_api_url(parsed: dict[str, Any], source: str) -> dict[str, Any]:
    """Returns the stored JSON, with `forge.api_url` emptied if it is a default that the LOOP.md does not set.

    Earlier releases stored github.com's API there by default, whatever server the repository was on.
    """
    forge = parsed.get("forge")
    if not forge or forge.get("api_url") != PUBLIC_API or _sets_api_url(source):
        return parsed
    return parsed | {"forge": forge | {"api_url": ""}}


def _sets_api_url(source: str) -> bool:
    if "api_url" not in source.lower():
        return False
    try:
        forge = front_matter_of(source).get("forge")
    except UserError:
        return False
    return isinstance(forge, dict) and bool(forge.get("api_url"))
