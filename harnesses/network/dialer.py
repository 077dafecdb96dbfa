"""Opens the proxy's connections to allowed hosts, directly or through the operator's own upstream proxy."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import psutil

from harnesses.network.http_peer import Peer, Refusal
from harnesses.network.rules import Rules, Scope, scope_of
from harnesses.text.hosts import LOCALHOST, Host

CONNECT_SECONDS = 30.0
# With several addresses, each but the last gets only this long.
ADDRESS_SECONDS = 3.0
# The most hosts that are recorded as reached, and as refused.
MAX_RECORDED = 200
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE")


@dataclass(frozen=True)
class Route:
    """An open connection. If it leads to an upstream proxy that takes plain requests, they need these headers."""

    peer: Peer
    proxy_headers: list[tuple[bytes, bytes]] | None = None


class Dialer:
    """Applies a run's rules to each connection, and records the hosts that were reached and refused."""

    def __init__(self, rules: Rules, env: Mapping[str, str]) -> None:
        """`env` has the variables that the run would have had without a sandbox, for their proxies and certificates."""
        self._rules, self._env = rules, env
        self.reached: list[str] = []
        self.refused: list[str] = []

    async def open(self, host: Host, *, is_plain_http: bool = False) -> Route:
        """Connects to a host that the run asks for. Raises Refusal."""
        # A refused name is not looked up, since the name itself could carry data out.
        scope = self._rules.scope_for(host)
        if scope is None:
            raise self._refuse(host, "it is not an allowed host")
        route = await self._route(host, scope, is_plain_http=is_plain_http)
        _record(self.reached, host)
        return route

    async def open_model(self, host: Host, *, is_tls: bool) -> Route:
        """Connects to the API that the operator has set for a held key, wherever it is. Raises Refusal."""
        route = await self._route(host, Scope.LOCAL, is_plain_http=not is_tls)
        if is_tls:
            try:
                await route.peer.writer.start_tls(self._tls, server_hostname=host.name)
            except OSError as error:
                route.peer.close()
                raise Refusal(HTTPStatus.BAD_GATEWAY, f"TLS with {host} failed: {error}.") from error
        return route

    async def _route(self, host: Host, scope: Scope, *, is_plain_http: bool) -> Route:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                upstream = self._upstream_for(host, is_plain_http=is_plain_http)
                try:
                    addresses = await self._addresses(host, scope)
                except socket.gaierror:
                    # Behind a company's proxy, often only that proxy can look up outside names.
                    if not upstream:
                        raise
                    addresses = []
                if upstream:
                    return await self._through(upstream, host, is_plain_http=is_plain_http)
                return Route(await _first_to_answer(addresses, host.port))
        except (OSError, ValueError, h11.ProtocolError) as error:
            why = getattr(error, "strerror", "") or type(error).__name__
            raise Refusal(HTTPStatus.BAD_GATEWAY, f"{host} is allowed, but could not be reached ({why}).") from error

    async def _addresses(self, host: Host, scope: Scope) -> list[str]:
        """Looks the host up once, and returns its addresses if all of them lie in the scope."""
        if host.name == LOCALHOST:
            return ["127.0.0.1", "::1"]
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        nearest = max(scope_of(address, self._own_addresses) for address in addresses)
        if nearest > scope:
            raise self._refuse(host, f"it has a {nearest.name.lower()} address")
        return addresses

    def _upstream_for(self, host: Host, *, is_plain_http: bool) -> SplitResult | None:
        url = self._variable("http_proxy" if is_plain_http else "https_proxy") or self._variable("all_proxy")
        if not url or host.name == LOCALHOST:
            return None
        if proxy_bypass_environment(host.authority, {"no": self._variable("no_proxy")}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    async def _through(self, upstream: SplitResult, host: Host, *, is_plain_http: bool) -> Route:
        if upstream.scheme not in ("http", "https"):
            raise Refusal(HTTPStatus.BAD_GATEWAY, "The upstream proxy must be an http:// or https:// one.")
        headers = []
        if upstream.username is not None:
            login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
            headers = [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))]
        tls = self._tls if upstream.scheme == "https" else None
        port = upstream.port or (443 if tls else 80)
        peer = Peer(h11.CLIENT, *await asyncio.open_connection(upstream.hostname, port, ssl=tls))
        if is_plain_http:
            return Route(peer, headers)
        try:
            headers.append((b"Host", host.authority.encode()))
            await peer.send(h11.Request(method="CONNECT", target=host.authority, headers=headers), h11.EndOfMessage())
            answer = await peer.receive()
            if peer.http.their_state is not h11.SWITCHED_PROTOCOL:
                status = getattr(answer, "status_code", "nothing")
                raise Refusal(HTTPStatus.BAD_GATEWAY, f"The upstream proxy answered {status} for {host}.")
        except BaseException:
            peer.close()
            raise
        return Route(peer.after_connect())

    def _variable(self, name: str) -> str:
        return self._env.get(name) or self._env.get(name.upper(), "")

    def _refuse(self, host: Host, why: str) -> Refusal:
        _record(self.refused, host)
        return Refusal(HTTPStatus.FORBIDDEN, f"Looptower refused the connection to {host}: {why}.")

    @cached_property
    def _own_addresses(self) -> list[str]:
        addresses = (each for interface in psutil.net_if_addrs().values() for each in interface)
        return [each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6)]

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Trusts what the system trusts, and what the agent's own variables add."""
        context = ssl.create_default_context()
        for path in {self._env.get(name, "") for name in CERTIFICATE_VARIABLES} - {""}:
            context.load_verify_locations(path)
        return context


async def _first_to_answer(addresses: list[str], port: int) -> Peer:
    for address in addresses[:-1]:
        try:
            async with asyncio.timeout(ADDRESS_SECONDS):
                return Peer(h11.CLIENT, *await asyncio.open_connection(address, port))
        except OSError:
            continue
    return Peer(h11.CLIENT, *await asyncio.open_connection(addresses[-1], port))


def _record(hosts: list[str], host: Host) -> None:
    if str(host) not in hosts and len(hosts) < MAX_RECORDED:
        hosts.append(str(host))
