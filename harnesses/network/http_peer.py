"""One side of a proxied connection, which speaks HTTP/1.1 or carries plain bytes."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

import h11

CHUNK = 256 * 1024
# In bytes, for the first line and the headers of a request or a response.
MAX_HEAD = 64 * 1024


class Refusal(Exception):
    """The proxy answers a request itself, with this status and sentence."""

    def __init__(self, status: HTTPStatus, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


class Peer:
    """A connection. `role` is the proxy's own: `h11.SERVER` towards the run, and `h11.CLIENT` towards a host."""

    def __init__(
        self, role: type[h11.CLIENT] | type[h11.SERVER], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self._read_ahead = b""

    @property
    def is_open(self) -> bool:
        return not (self.reader.at_eof() or self.writer.is_closing())

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(CHUNK))
        return event

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self.writer.drain()

    async def relay_body(self, other: "Peer") -> None:
        """Passes the current message's body to the other side as it arrives."""
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(h11.Data(event.data))
        await other.send(h11.EndOfMessage())

    def start_next_exchange(self) -> bool:
        """Prepares for another request, and returns whether the connection can carry one."""
        if self.http.our_state is not h11.DONE or self.http.their_state is not h11.DONE:
            return False
        self.http.start_next_cycle()
        return True

    def after_connect(self) -> "Peer":
        """Returns a peer for the tunnel that an upstream proxy has just opened on this connection."""
        tunnel = Peer(h11.CLIENT, self.reader, self.writer)
        tunnel._read_ahead = self.http.trailing_data[0]
        return tunnel

    async def join(self, other: "Peer") -> None:
        """Carries bytes both ways, until both sides have finished or one has failed."""
        await asyncio.gather(self._pour(other), other._pour(self))

    def close(self) -> None:
        self.writer.close()

    async def _pour(self, other: "Peer") -> None:
        try:
            other.writer.write(self._read_ahead + self.http.trailing_data[0])
            while chunk := await self.reader.read(CHUNK):
                other.writer.write(chunk)
                await other.writer.drain()
            if other.writer.can_write_eof():
                with suppress(OSError):
                    other.writer.write_eof()
                return
        except OSError:
            self.close()
        other.close()
