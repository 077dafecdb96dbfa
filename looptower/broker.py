"""The embedded broker: kombu's filesystem transport, made safe against a process that dies while it writes."""

import logging
import os
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils import json

from harnesses.atomic_write import write_atomically
from harnesses.process import wakeup

log = logging.getLogger(__name__)

# Seconds. A worker notices a request to stop only between two waits.
LONGEST_WAIT = 0.5
# Seconds between polls while messages wait. This worker may have no free thread for them, and nothing wakes it when it
# has one.
BUSY_POLL_SECONDS = 0.05


class Channel(filesystem.Channel):  # type: ignore[misc]
    """Keeps each message in a file. Writing a message and taking it are each one atomic rename."""

    # Messages go straight to a named queue. Without fanout, kombu keeps no routing files, which it writes in place.
    supports_fanout = False
    # The sweep sends again whatever a stopping worker had not begun.
    do_restore = False

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:
        message = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg")
        message.parent.mkdir(exist_ok=True)
        write_atomically(message, json.dumps(payload))
        wakeup.ring(message.parent)

    def _get(self, queue: str) -> Any:
        try:
            waiting = [name for name in os.listdir(self.data_folder_in) if name.endswith(f".{queue}.msg")]  # noqa: PTH208
        except FileNotFoundError:
            raise Empty from None
        for name in sorted(waiting):
            try:
                return self._take(Path(self.data_folder_in, name))
            except FileNotFoundError:
                pass  # The other worker was quicker.
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                log.warning("Dropped the unreadable message %s: %r", name, error)
        raise Empty

    def _take(self, path: Path) -> Any:
        taken = path.rename(path.with_suffix(".taken"))
        try:
            payload = json.loads(taken.read_bytes())
        finally:
            taken.unlink()
        # JSON that is no message would otherwise fail inside the worker's main loop.
        self.Message(payload, channel=self)
        return payload

    def _size(self, queue: str) -> int:
        # Kombu's own `_size` fails while the folder is missing.
        return len(list(Path(self.data_folder_in).glob(f"*.{queue}.msg")))


class Transport(filesystem.Transport):  # type: ignore[misc]
    """Waits for a wake-up from a sender, where kombu's own transport would poll."""

    Channel = Channel

    @cached_property
    def _wakeup_pipe(self) -> wakeup.WakeupPipe:
        return wakeup.WakeupPipe(Path(self.client.transport_options["data_folder_in"]))

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        """Delivers one message, or raises TimeoutError."""
        folder, pipe = self.client.transport_options["data_folder_in"], self._wakeup_pipe
        until = time.monotonic() + LONGEST_WAIT
        while (wait := until - time.monotonic()) > 0:
            # An idle worker does little but this, so it lists the folder once instead of once for each queue.
            with suppress(FileNotFoundError, Empty):
                if os.listdir(folder):  # noqa: PTH208 (pathlib takes twice as long)
                    wait = BUSY_POLL_SECONDS
                    self.cycle.get(self._deliver)
                    return
            pipe.wait(wait)
        raise TimeoutError
