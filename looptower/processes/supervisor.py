"""Keeps child processes running: replaces those that die or stall, and stops them in order."""

import logging
import socket
import time
from collections.abc import Sequence

from django.conf import settings
from django.db import Error, connection

from loops.installation import disk
from loops.models import Heartbeat
from loops.text import plural
from loops.worker.shutdown import drain
from looptower.processes.children import Child
from looptower.processes.shutdown import GRACE, Stop
from looptower.processes.web import Address
from looptower.terminal import warn

log = logging.getLogger(__name__)

Role = Heartbeat.Role
WEB = "web"
WORKERS = (Role.EXECUTE, Role.VERIFY)
# Seconds between two checks for stalled children.
STALL_CHECK_SECONDS = 2.0


class Supervisor:
    """Supervises both workers, and Beat and the web process if they are added. Every child inherits `descriptors`."""

    def __init__(self, descriptors: Sequence[int] = ()) -> None:
        self._descriptors = descriptors
        self._children = [
            Child(role, f"The {role.label}", ["worker", "--role", role.value], descriptors) for role in WORKERS
        ]
        self._address: Address | None = None
        self._next_check_at = 0.0

    def add_beat(self) -> None:
        self._children.append(Child(Role.TICK, "Beat", ["beat"], self._descriptors))

    def add_web(self, address: Address, listener: socket.socket) -> None:
        """Adds the web process. The supervisor keeps the socket open, so requests wait while it is replaced."""
        self._address = address
        arguments = ["web", "--socket", str(listener.fileno())]
        self._children.append(Child(WEB, "The web process", arguments, [*self._descriptors, listener.fileno()]))

    def supervise(self) -> None:
        """Starts missing children and replaces stalled ones. Call it a few times a second."""
        for child in self._children:
            child.keep_running()
        if time.monotonic() >= self._next_check_at:
            self._next_check_at = time.monotonic() + STALL_CHECK_SECONDS
            self._check_for_stalls()

    def supervise_until(self, stop: Stop) -> None:
        while not stop.asked:
            self.supervise()
            time.sleep(0.25)

    def stop(self) -> None:
        """Stops Beat and the web process, which bring new work, and then the workers. Running agents are left alone."""
        workers = [child for child in self._children if child.role in WORKERS]
        for group in ([child for child in self._children if child not in workers], workers):
            deadline = time.monotonic() + GRACE
            for child in group:
                child.ask_to_stop()
            for child in group:
                child.end(within=max(0, deadline - time.monotonic()))

    def _check_for_stalls(self) -> None:
        if disk.room().has_run_out:
            # A heartbeat is a write to the database, so silence on a full disk is no sign of a stall.
            return
        try:
            beats = list(Heartbeat.objects.values_list("role", "host", "pid", "seen_at"))
        except Error as error:
            # No child can write a heartbeat without the database, and a new process would not help.
            log.warning("The database does not answer: %s", error)
            connection.close()
            return
        seen = {(role, pid): at for role, host, pid, at in beats if role == Role.TICK or host == settings.HOST}
        for child in self._children:
            if child.role in WORKERS:
                child.check_liveness(seen.get((child.role, child.pid)))
            elif child.role == Role.TICK:
                # Workers record the tick, so a missing tick says nothing about Beat unless a worker runs.
                if child.is_suspended or any((worker.role, worker.pid) in seen for worker in self._children[:2]):
                    child.check_liveness(seen.get((Role.TICK, None)))
            elif self._address:
                child.check_liveness(time.monotonic() if self._address.answers() else None)


def store_work() -> None:
    """Ends this host's agents and stores what they made. Call once its workers have stopped."""
    try:
        ended = drain()
    except Error as error:
        warn(f"The database does not answer, so running agents are left for the next start: {error}")
        return
    if ended:
        warn(f"Ended {plural(ended, 'agent')} and stored the work. The next start goes on from it.")
