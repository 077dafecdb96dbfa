"""The HTTP client for a UHP server. It agrees on a protocol version, and turns errors into exceptions."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from harnesses import url_safety
from harnesses.adapters import base
from harnesses.bounded_http import BoundedSession, ReplyTooLarge
from harnesses.protocol.job import Cause

VERSIONS = ("2026-08-11", "2026-09-12", "2026-09-28", "2026-10-04", "2026-10-19")
MAX_REPLY = 32 * 1024 * 1024
# Seconds: to connect, between two pieces of a reply, and for all of one.
TIMEOUTS, LONGEST_REPLY = (5, 15), 300
# The capabilities that a server needs to receive a repository and to return a patch.
FILE_CAPABILITIES = ("files_input", "files_output")
CAUSES = {
    "authentication_error": Cause.CREDENTIALS_REFUSED,
    "permission_error": Cause.CREDENTIALS_REFUSED,
    "rate_limit_error": Cause.RATE_LIMITED,
    "server_error": Cause.UNAVAILABLE,
}


class Failure(Exception):
    """A request to the server failed. `retry_after` is the seconds that the server asked the client to wait."""

    cause = Cause.UNAVAILABLE
    retry_after: float | None = None


class NoAnswer(Failure):
    """The request got no usable answer, so it may or may not have taken effect."""


class Refusal(Failure):
    """The request did not take effect: the server refused it, or it was never sent."""

    def __init__(self, detail: str, cause: Cause = Cause.COULD_NOT_START, status: int = 0, code: str = "") -> None:
        super().__init__(detail)
        self.cause, self.status, self.code = cause, status, code


@dataclass(frozen=True)
class Discovery:
    """What a server says about itself, and the protocol version that both sides use."""

    version: str
    capabilities: frozenset[str]
    implementation: str


def cause_of(error: dict[str, Any]) -> Cause:
    # Waiting does not bring a quota back, so a person is asked, as for credentials.
    by_code = {"quota_exhausted": Cause.CREDENTIALS_REFUSED, "session_busy": Cause.UNAVAILABLE}
    return by_code.get(str(error.get("code"))) or CAUSES.get(str(error.get("type")), Cause.NONE)


class Server:
    """A client for one UHP server. Call `discover` first: until then, requests carry no token."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.rstrip("/").removesuffix("/v1"), token.strip()
        self._session = BoundedSession(url, TIMEOUTS, LONGEST_REPLY)

    def discover(self) -> Discovery:
        """Asks the server what it supports, and uses the newest version that both sides know from then on."""
        if fault := url_safety.fault(self._url):
            raise Refusal(fault)
        if not (self._token.isascii() and self._token.isprintable()):
            raise Refusal("The token has characters that an HTTP header cannot hold.", Cause.CREDENTIALS_REFUSED)
        match self.get("uhp"):
            case {"protocol": "uhp", "versions": list(offered), "capabilities": dict(capabilities)} as found:
                if not (shared := [version for version in VERSIONS if version in offered]):
                    theirs = ", ".join(map(str, offered[:10]))
                    raise Refusal(f"The server speaks UHP {theirs}, and Looptower {VERSIONS[0]} to {VERSIONS[-1]}.")
                version = shared[-1]
                self._session.headers["UHP-Version"] = version
                self._session.authorization = f"Bearer {self._token}" if self._token else ""
                maker = found.get("implementation")
                named = (
                    " ".join(str(maker.get(key, "")) for key in ("name", "version")) if isinstance(maker, dict) else ""
                )
                return Discovery(
                    version, frozenset(key for key in capabilities if capabilities[key] is True), named.strip()[:200]
                )
        raise Refusal("The address does not answer as a UHP server.")

    def require_harness(self, harness_id: str) -> None:
        """Raises a Failure unless the server accepts the token and knows the harness.

        Some servers would run a task for an unknown harness on another one.
        """
        self.get("harnesses", *filter(None, [harness_id]))

    def get(self, *path: str, **query: str) -> dict[str, Any]:
        return _object(self.fetch("GET", path, params=query))

    def post(self, *path: str, body: bytes = b"", key: str = "") -> dict[str, Any]:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        return _object(self.fetch("POST", path, data=body, headers=headers))

    def fetch(self, method: str, path: tuple[str, ...], **options: Any) -> bytes:
        """Sends one request and returns the reply's body. Raises a Failure for any status from 300 up."""
        if {"", ".", ".."} & {*path}:
            raise Refusal("The server gave an id that cannot be used.")
        url = "/".join([self._url, "v1", *(quote(part, safe="", errors="replace") for part in path)])
        try:
            response, content = self._session.fetch(method, url, MAX_REPLY, **options)
        except ReplyTooLarge:
            raise TooLarge(f"The server's reply is larger than {MAX_REPLY >> 20} MiB.") from None
        except requests.RequestException as error:
            raise NoAnswer(f"The server did not answer ({type(error).__name__}).") from None
        if response.status_code >= 300:
            raise _failure(response, content)
        return content


class TooLarge(NoAnswer):
    """The reply is larger than MAX_REPLY bytes."""


def _object(content: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(content), dict):
            return found
    raise NoAnswer("The server's reply is not a JSON object.")


def _failure(response: requests.Response, content: bytes) -> Failure:
    status, error = response.status_code, dict[str, Any]()
    with suppress(NoAnswer):
        if isinstance(given := _object(content).get("error"), dict):
            error = given
    code = str(error.get("code") or "")[:100]
    answer = f"{status} ({code})" if code else f"{status}"
    detail = f"The server answered {answer}. {str(error.get('message') or '')[:500]}".strip()
    failure: Failure = NoAnswer(detail)
    if status < 500 and status != 408:
        failure = Refusal(detail, cause_of(error) or base.cause_of(status) or Cause.COULD_NOT_START, status, code)
    with suppress(InvalidHeader, OverflowError):
        failure.retry_after = min(Retry().parse_retry_after(response.headers.get("Retry-After", "")), base.MAX_WAIT)
    match error.get("detail"):
        case {"retry_after_ms": wait} if base.is_amount(wait, base.MAX_WAIT * 1000):
            failure.retry_after = wait / 1000
    return failure
