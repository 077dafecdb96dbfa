"""Gives each run with services a port of its own."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from harnesses.process.process_tree import CouldNotStart

# Below the ports that Linux and macOS hand to outgoing connections.
PORTS = range(20_000, 30_000)


@contextmanager
def reserved() -> Iterator[int]:
    """Yields a free TCP port, which no other run on this host gets until the block ends."""
    for port in random.sample(PORTS, len(PORTS)):
        # Each TCP port is locked by binding a UDP port. All installations on the host see that lock, and the system
        # frees it when its holder exits.
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(("127.0.0.1", port - len(PORTS)))
                with socket.socket() as trial:
                    trial.bind(("127.0.0.1", port))
            except OSError:
                continue
            yield port
            return
    raise CouldNotStart(f"No port from {PORTS[0]} to {PORTS[-1]} is free for the services.")
