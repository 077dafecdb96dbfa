"""An HTTP session for servers that are not trusted to answer briefly. It bounds each reply's size and time."""

import time
from collections.abc import Iterator
from typing import Any

import requests

from harnesses import url_safety


class ReplyTooLarge(Exception):
    """The reply's body is larger than the caller allows."""


class BoundedSession(requests.Session):
    """A session with the server at `url`. It follows no redirect, reads no .netrc, and uses no proxy for loopback.

    `timeouts` is the seconds to connect and between two pieces of a reply, and `longest_reply` those for a whole body.
    """

    def __init__(self, url: str, timeouts: tuple[float, float], longest_reply: float) -> None:
        super().__init__()
        self._timeouts = timeouts
        self._longest_reply = longest_reply
        # The value of the Authorization header, or "" to send none.
        self.authorization = ""
        # A session with no `auth` would send a login from .netrc.
        self.auth = self._authorize
        scheme, _, _ = url_safety.origin(url)
        self.trust_env = not (scheme and url_safety.is_loopback(url))
        self.headers["User-Agent"] = "Looptower"

    def fetch(self, method: str, url: str, max_bytes: int, **options: Any) -> tuple[requests.Response, bytes]:
        """Returns the response to one request, and its body. Raises ReplyTooLarge or an error of `requests`."""
        content = bytearray()
        with self.open(method, url, **options) as response:
            for piece in self.pieces(response):
                content += piece
                if len(content) > max_bytes:
                    raise ReplyTooLarge
        return response, bytes(content)

    def open(self, method: str, url: str, **options: Any) -> requests.Response:
        """Sends one request and returns the response with its body unread. The caller must close it."""
        return self.request(method, url, stream=True, timeout=self._timeouts, **options)

    def pieces(self, response: requests.Response) -> Iterator[bytes]:
        """Yields the body in pieces. Raises `requests.Timeout` for a piece that arrives after `longest_reply`."""
        deadline = time.monotonic() + self._longest_reply
        for piece in response.iter_content(65536):
            if time.monotonic() > deadline:
                raise requests.Timeout
            yield piece

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Hides every redirect from `requests`, which would read all of its body even when told not to follow it."""

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.authorization:
            request.headers["Authorization"] = self.authorization
        return request
