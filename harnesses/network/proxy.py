"""A run's HTTP proxy, on a thread of its own. It also forwards allowed local ports, and swaps in a held key."""

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, Self

import h11

from harnesses.network import requests
from harnesses.network.dialer import Dialer, Route
from harnesses.network.http_peer import CHUNK, Peer, Refusal
from harnesses.network.requests import Outgoing
from harnesses.network.rules import Rules
from harnesses.protocol.containment import Network
from harnesses.text.hosts import LOCALHOST, Host

# Further connections wait. Each takes two file descriptors, of which a process often has only 1,024.
MAX_CONNECTIONS = 400
# Seconds before the next try, after the system could not accept a connection.
ACCEPT_PAUSE = 0.05


class Proxy:
    """A context manager. Leaving it closes every connection."""

    def __init__(self, network: Network, env: Mapping[str, str], token: str = "") -> None:
        """`env` is as for `Dialer`. With a `token`, only requests that carry it are served."""
        self.rules = Rules(network)
        self.dialer = Dialer(self.rules, env)
        self._held_key, self._token = network.held_key, token
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._tasks: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)
        self._sockets: list[socket.socket] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._cancel_all(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for each in self._sockets:
            each.close()

    def serve(self, listener: socket.socket) -> None:
        """Serves proxy requests on a listening socket, and closes it at the end."""
        self._sockets.append(listener)
        self._loop.call_soon_threadsafe(self._start, self._accept(listener, self._serve_requests))

    def serve_handed_over(self, channel: socket.socket) -> None:
        """Serves the listeners that `sandbox_init` sends over the channel: the proxy's, and then the forwarded ones."""
        self._sockets.append(channel)
        self._loop.call_soon_threadsafe(self._loop.add_reader, channel, self._take_listeners, channel)

    def _take_listeners(self, channel: socket.socket) -> None:
        self._loop.remove_reader(channel)
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1 + 2 * len(self.rules.local_ports))
        for index, descriptor in enumerate(descriptors):
            listener = socket.socket(fileno=descriptor)
            listener.set_inheritable(False)
            self._sockets.append(listener)
            forward = partial(self._forward, Host(LOCALHOST, listener.getsockname()[1]))
            self._start(self._accept(listener, forward if index else self._serve_requests))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _cancel_all(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self, listener: socket.socket, serve: Callable[[Peer], Coroutine[Any, Any, None]]) -> None:
        listener.setblocking(False)
        while True:
            await self._room.acquire()
            try:
                connection, _ = await self._loop.sock_accept(listener)
            except OSError:
                self._room.release()
                await asyncio.sleep(ACCEPT_PAUSE)
            else:
                self._start(self._serve_connection(connection, serve))

    async def _serve_connection(
        self, connection: socket.socket, serve: Callable[[Peer], Coroutine[Any, Any, None]]
    ) -> None:
        try:
            with suppress(OSError, h11.ProtocolError, Refusal):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client = Peer(h11.SERVER, *await asyncio.open_connection(sock=connection, limit=CHUNK))
                try:
                    await serve(client)
                finally:
                    client.close()
        finally:
            self._room.release()

    async def _forward(self, host: Host, client: Peer) -> None:
        await _join(client, await self.dialer.open(host))

    async def _serve_requests(self, client: Peer) -> None:
        """Judges each request on the connection by itself."""
        kept = _KeptConnection(self.dialer)
        try:
            while isinstance(request := await client.receive(), h11.Request):
                wanted = requests.read(request, self._held_key, self._token)
                if isinstance(wanted, Host):
                    await client.receive()
                    route = await self.dialer.open(wanted)
                    await _join(client, route, h11.Response(status_code=200, headers=[], reason=b"OK"))
                    return
                await _exchange(client, wanted, await kept.route_for(wanted))
                if not client.start_next_exchange():
                    return
        except Refusal as refusal:
            await _answer(client, refusal)
        except (OSError, h11.ProtocolError):
            if client.http.their_state is h11.ERROR:
                await _answer(client, Refusal(HTTPStatus.BAD_REQUEST, "The request is malformed or too large."))
            else:
                await _answer(client, Refusal(HTTPStatus.BAD_GATEWAY, "The host's answer was malformed or cut off."))
        finally:
            kept.close()


class _KeptConnection:
    """The connection that served a client's last request. It also serves the next, if that goes the same way."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._route: Route | None = None
        self._way: tuple[Host, bool] | None = None

    async def route_for(self, request: Outgoing) -> Route:
        route, way = self._route, (request.host, request.is_for_model)
        if route and way == self._way and route.peer.is_open and route.peer.start_next_exchange():
            return route
        self.close()
        if request.is_for_model:
            self._route = await self._dialer.open_model(request.host, is_tls=request.is_tls)
        else:
            self._route = await self._dialer.open(request.host, is_plain_http=True)
        self._way = way
        return self._route

    def close(self) -> None:
        if self._route:
            self._route.peer.close()


async def _join(client: Peer, route: Route, *first: h11.Event) -> None:
    try:
        await client.send(*first)
        await client.join(route.peer)
    finally:
        route.peer.close()


async def _exchange(client: Peer, request: Outgoing, route: Route) -> None:
    """Sends one request on, and streams its answer back. A redirect is an answer like any other."""
    await route.peer.send(request.head(route.proxy_headers))
    if client.http.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    await client.relay_body(route.peer)
    while isinstance(response := await route.peer.receive(), h11.InformationalResponse):
        pass
    if not isinstance(response, h11.Response):
        raise ConnectionResetError
    headers = requests.passed_on(response)
    await client.send(h11.Response(status_code=response.status_code, headers=headers, reason=response.reason))
    await route.peer.relay_body(client)


async def _answer(client: Peer, refusal: Refusal) -> None:
    """Answers with the refusal, unless an answer has begun. Many clients show only the status line, so it says why."""
    if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    sentence = " ".join(str(refusal).split()).encode("ascii", "replace")
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(sentence) + 1)), ("Connection", "close")]
    if refusal.status is HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        headers.append(("Proxy-Authenticate", 'Basic realm="Looptower"'))
    await client.send(h11.Response(status_code=refusal.status, headers=headers, reason=sentence))
    await client.send(h11.Data(sentence + b"\n"), h11.EndOfMessage())
