"""Tests whether a remote agent's server (protocol UHP) answers, takes the token, and can do what a loop needs."""

from collections.abc import Iterator

from harnesses.models import Harness
from harnesses.protocol.job import Cause
from loops.installation import secrets
from loops.preflight.report import Gate
from loops.text import listed

# What does not work when a server lacks each of these optional capabilities.
MISSING_CAPABILITY_EFFECTS = {
    "cancellation": "a cancel or a time limit cannot stop its agent",
    "sessions": "`context: resume` has no effect",
    "idempotency": "a request whose reply is lost cannot be repeated",
    "session_listing": "a task whose reply is lost cannot be looked for",
}


def check_server(harness: Harness, suffix: str, *, resumes: bool) -> Iterator[Gate]:
    """Yields the gates for the server's address, the token, and the server's capabilities."""
    # Only installations with such a harness pay for loading an HTTP client.
    from harnesses.adapters.uhp import client

    server = client.Server(harness.url, secrets.server_token(harness))
    try:
        found = server.discover()
    except client.Failure as failure:
        # A goal can wait out a server that is down.
        is_lasting = isinstance(failure, client.Refusal) and failure.cause is Cause.COULD_NOT_START
        yield Gate(f"harness{suffix}", "failed", f"{failure} Check the harness's `url`.", blocks=is_lasting)
        return
    yield Gate(f"harness{suffix}", "passed", f"{found.implementation or 'The server'} speaks UHP {found.version}.")
    try:
        server.require_harness(harness.harness_id)
        yield Gate(
            f"login{suffix}",
            "passed",
            f"The server accepts the token, and has {harness.harness_id or 'a default harness'}.",
        )
    except client.Failure as failure:
        detail = f"{failure} Check the harness's `secret` and `harness_id`."
        yield Gate(
            f"login{suffix}", "failed", detail, blocks=failure.cause not in (Cause.RATE_LIMITED, Cause.UNAVAILABLE)
        )
    yield _capabilities(f"capabilities{suffix}", found.capabilities, client.FILE_CAPABILITIES, resumes)


def _capabilities(name: str, offered: frozenset[str], needed: tuple[str, ...], resumes: bool) -> Gate:
    gaps = [
        f"Without `{each}`, {effect}."
        for each, effect in MISSING_CAPABILITY_EFFECTS.items()
        if each not in offered and (resumes or each != "sessions")
    ]
    if lacks := [f"`{each}`" for each in needed if each not in offered]:
        why = "A loop sends the repository and gets the change back as files. Use a server that supports both."
        return Gate(name, "failed", " ".join([f"The server lacks {listed(lacks)}.", why, *gaps]))
    return Gate(name, "warning" if gaps else "passed", " ".join(gaps) or "The server has all that a loop needs.")
