"""Reads, empties and refills each set-up's broker. A message is its queue's name and its bytes."""

import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis

from tests.support.servers import Redis

Message = tuple[str, bytes]


class FolderBroker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def waiting(self) -> list[Message]:
        found = []
        for path in self._folder.glob("*.msg"):
            with suppress(FileNotFoundError):
                found.append((path.stem.partition(".")[2], path.read_bytes()))
        return found

    def empty(self) -> None:
        for path in self._folder.glob("*.msg"):
            path.unlink(missing_ok=True)

    def put(self, queue: str, content: bytes) -> None:
        draft = self._folder / f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.draft"
        draft.write_bytes(content)
        draft.rename(draft.with_suffix(".msg"))


class RedisBroker:
    def __init__(self, server: Redis) -> None:
        self._server = server

    def _client(self) -> Any:
        return redis.Redis.from_url(self._server.url)

    def waiting(self) -> list[Message]:
        with self._client() as client:
            queues = list(client.scan_iter(_type="list"))
            return [(queue.decode(), content) for queue in queues for content in client.lrange(queue, 0, -1)]

    def empty(self) -> None:
        self._server.flush()

    def put(self, queue: str, content: bytes) -> None:
        with self._client() as client:
            client.lpush(queue, content)
