"""Reads what a request to the proxy asks for, and writes the request that is sent on. Nothing here does any I/O."""

import base64
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from harnesses.network.http_peer import Refusal
from harnesses.protocol.containment import HeldKey
from harnesses.text.hosts import Host

Headers = list[tuple[bytes, bytes]]
# These describe one connection, and are not passed on. h11 frames each body anew by its length or transfer encoding.
HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", b"host"}
CREDENTIALS = {b"authorization", b"x-api-key", b"api-key"}
# The user's name in the proxy's address, where that address needs a token.
USER = "looptower"


@dataclass(frozen=True)
class Outgoing:
    """An HTTP request that the proxy sends to a host."""

    host: Host
    method: bytes
    path: str
    headers: Headers
    is_for_model: bool = False
    is_tls: bool = False

    def head(self, proxy_headers: Headers | None) -> h11.Request:
        """Returns the request's head: for the host itself or, given its headers, for an upstream proxy."""
        authority = self.host.authority.removesuffix(":443" if self.is_tls else ":80")
        target = self.path if proxy_headers is None else f"http://{authority}{self.path}"
        headers = [(b"Host", authority.encode()), *self.headers, *(proxy_headers or ())]
        return h11.Request(method=self.method, target=target, headers=headers)


def read(request: h11.Request, held_key: HeldKey | None, token: str) -> Host | Outgoing:
    """Returns the host to open a tunnel to, or the request to send. Raises Refusal."""
    target = request.target.decode("latin-1")
    if held_key and target.startswith("/") and request.method != b"CONNECT":
        return _for_model(request, target, held_key)
    if token and not _has_token(request, token):
        raise Refusal(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "This proxy belongs to one run, and needs its token.")
    try:
        if request.method == b"CONNECT":
            return Host.parse(target)
        url = re.fullmatch(r"(?i:http)://([^/?#]*)([/?][!-~]*)?", target)
        if not url:
            raise ValueError("it is not an http:// URL")
        path = url[2] or "/"
        return Outgoing(Host.parse(url[1], 80), request.method, "/" * (path[0] != "/") + path, passed_on(request))
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"Looptower's proxy cannot use the request's target: {error}.") from error


def passed_on(message: h11.Request | h11.Response) -> Headers:
    """Returns the message's headers that are meant for its final receiver."""
    dropped = set(HOP_BY_HOP)
    if _values(message, [b"transfer-encoding"]):
        # A receiver that went by the length would take the rest of the body for another request.
        dropped.add(b"content-length")
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def _for_model(request: h11.Request, target: str, held: HeldKey) -> Outgoing:
    placeholder = held.placeholder.encode()
    if not any(value.removeprefix(b"Bearer ") == placeholder for value in _values(request, CREDENTIALS)):
        raise Refusal(HTTPStatus.UNAUTHORIZED, "Looptower's proxy takes only the key that this run was given.")
    path = target.partition("?")[0]
    if not (re.fullmatch(held.paths, path) and re.fullmatch(r"[!-~]+", target)) or re.search(r"\.\.|%|\\", path):
        raise Refusal(HTTPStatus.NOT_FOUND, "Looptower's proxy passes on only calls to the model.")
    headers = []
    for name, value in passed_on(request):
        if name.lower() not in CREDENTIALS:
            headers.append((name, value))
        elif value.removeprefix(b"Bearer ") == placeholder:
            headers.append((name, value.removesuffix(placeholder) + held.key.strip().encode()))
    url = urlsplit(held.url)
    is_tls = url.scheme == "https"
    host = Host.parse(url.netloc, 443 if is_tls else 80)
    return Outgoing(host, request.method, url.path.rstrip("/") + target, headers, is_for_model=True, is_tls=is_tls)


def _has_token(request: h11.Request, token: str) -> bool:
    expected = base64.b64encode(f"{USER}:{token}".encode())
    given = _values(request, [b"proxy-authorization"])
    return any(hmac.compare_digest(value.rpartition(b" ")[2], expected) for value in given)


def _values(message: h11.Request | h11.Response, names: Iterable[bytes]) -> list[bytes]:
    return [value for name, value in message.headers if name in names]
