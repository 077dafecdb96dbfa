"""The web process: gunicorn, on a socket that is bound beforehand so that a busy port is reported plainly."""

import errno
import http.client
import ipaddress
import os
import socket
import urllib.request
from dataclasses import dataclass
from typing import Any

import psutil
from gunicorn.app.base import BaseApplication

from loops.errors import Refused
from looptower.processes import shutdown

# The loopback address at which to reach a server that listens on every interface.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    """The host and port on which the dashboard listens."""

    host: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{_bracketed(WILDCARDS.get(self.host, self.host))}:{self.port}"

    def listen(self) -> socket.socket:
        """Binds the port, and adds the host's names to those that Django will accept. Call it before Django loads."""
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            listener = socket.create_server((self.host, self.port), family=family, backlog=1024)
        except (OSError, TypeError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                raise Refused(
                    f"Port {self.port} on {self.host} is already in use. Choose another with --port."
                ) from None
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise Refused(f"Cannot listen on {self.host}, port {self.port}: {cause}.") from None
        names = [*map(_bracketed, self._names()), os.environ.get("LOOPTOWER_ALLOWED_HOSTS", "")]
        os.environ["LOOPTOWER_ALLOWED_HOSTS"] = ",".join(filter(None, names))
        return listener

    def answers(self) -> bool:
        """Whether the web process replies at all. A static file costs it least, and needs no database."""
        connection = http.client.HTTPConnection(WILDCARDS.get(self.host, self.host), self.port, timeout=2)
        try:
            connection.request("HEAD", "/static/favicon.svg")
            connection.getresponse().read()
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
        return True

    def _names(self) -> list[str]:
        if self.host not in WILDCARDS:
            return [self.host]
        assigned = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
        addresses = [entry.address for entry in assigned if entry.family in (socket.AF_INET, socket.AF_INET6)]
        return [self.host, socket.gethostname(), *addresses]


def exposure(listener: socket.socket) -> str | None:
    """Returns a warning if other machines can reach the socket, or else None."""
    host = listener.getsockname()[0]
    if ipaddress.ip_address(host).is_loopback:
        return None
    return (
        f"Warning: listening on {host} without TLS, so passwords and tokens cross the network in the clear. "
        "Put a TLS proxy in front, or use an SSH tunnel."
    )


class Server(BaseApplication):  # type: ignore[misc]
    """Gunicorn's master, which forks the process that handles requests. It must never start a thread."""

    def __init__(self, descriptor: int, *, is_supervised: bool) -> None:
        self.descriptor, self.is_supervised = descriptor, is_supervised
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self.descriptor}",
            "workers": 1,
            "worker_class": "gthread",
            "threads": 16,
            "graceful_timeout": 2,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_fork": self._after_fork,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def _after_fork(self, _master: object, _worker: object) -> None:
        # Python asks macOS for its proxies unless a variable names some, and that question can crash a forked process.
        if not urllib.request.getproxies_environment():
            os.environ["NO_PROXY"] = os.environ["no_proxy"] = "localhost"
        if self.is_supervised:
            shutdown.watch_supervisor()

    def load(self) -> Any:
        from looptower.wsgi import application

        return application


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
