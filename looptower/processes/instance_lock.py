"""One command at a time runs a home's processes: `looptower up`, or else a `looptower run`."""

import json
import os
import time
from dataclasses import asdict, dataclass, field

import psutil

from looptower.processes import locks
from looptower.processes.shutdown import GRACE


@dataclass(frozen=True)
class Tenant:
    command: str
    address: str = ""
    pid: int = field(default_factory=os.getpid)


class Tenancy:
    def __init__(self, tenant: Tenant) -> None:
        """Raises Occupied."""
        lock = locks.take("up")
        if lock is None:
            raise Occupied
        self._lock = lock
        lock.truncate(0)
        print(json.dumps(asdict(tenant)), file=lock, flush=True)

        # Children hold this second lock too. Those of a tenant that was killed need a moment to end and free the port.
        deadline = time.monotonic() + GRACE + 2
        while (children := locks.take("children")) is None and time.monotonic() < deadline:
            time.sleep(0.05)
        self._children = children
        self.descriptors = [children.fileno()] if children else []

    def end(self) -> None:
        if self._children:
            self._children.close()
        self._lock.truncate(0)
        self._lock.close()


class Occupied(Exception):
    """Another command is the tenant."""


def current() -> Tenant | None:
    """For messages only: it does not touch the lock, and can be a moment out of date."""
    try:
        tenant = Tenant(**json.loads(locks.path("up").read_text()))
    except (FileNotFoundError, ValueError):
        return None
    return tenant if psutil.pid_exists(tenant.pid) else None
