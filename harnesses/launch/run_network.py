"""Connects one run to its proxy."""

import secrets
import socket
from collections.abc import Mapping
from contextlib import ExitStack

from harnesses.network.proxy import Proxy
from harnesses.network.variables import with_proxy
from harnesses.protocol.containment import MODEL_ENDPOINT
from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.registry import backend_of

# The proxy's port on a run's own loopback. It lies above the ports that Linux hands to outgoing connections.
OWN_PORT = 61_080


class RunNetwork:
    """Starts a run's proxy, if it needs one. `cleanup` stops it."""

    def __init__(self, spec: SandboxSpec, env: Mapping[str, str], cleanup: ExitStack) -> None:
        """`env` has the variables that the run would have had without a sandbox."""
        self._is_filtered = spec.filters_network
        self._token = ""
        self.port = 0
        # The ports on which `sandbox_init` must listen.
        self.inner_ports: list[int] = []
        # The ports on the host's loopback that the run may reach.
        self.local_ports: list[int] = []
        self.reached: list[str] = []
        self.refused: list[str] = []
        if not (self._is_filtered or (spec.backend.confines and spec.network.held_key)):
            return
        listens_inside = self._is_filtered and backend_of(spec).hands_out_listeners
        if not listens_inside:
            # Every program on the host can reach this port.
            self._token = secrets.token_hex(16)
        self._proxy = proxy = cleanup.enter_context(Proxy(spec.network, env, self._token))
        self.reached, self.refused = proxy.dialer.reached, proxy.dialer.refused
        self.local_ports = proxy.rules.local_ports
        if listens_inside:
            self.port = next(port for port in range(OWN_PORT, 65_536) if port not in self.local_ports)
            self.inner_ports = [self.port, *self.local_ports]
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            self.port = listener.getsockname()[1]
            proxy.serve(listener)

    def open_channel(self) -> list[int]:
        """Returns a descriptor for `sandbox_init` to hand out its listeners, if it has any. The caller closes it."""
        if not self.inner_ports:
            return []
        ours, theirs = socket.socketpair()
        self._proxy.serve_handed_over(ours)
        return [theirs.detach()]

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        env = dict(zip(env, self.with_endpoint(list(env.values())), strict=True))
        return with_proxy(env, self.port, self._token) if self._is_filtered else env

    def with_endpoint(self, texts: list[str]) -> list[str]:
        """Returns the texts with the proxy's address in place of MODEL_ENDPOINT."""
        return [text.replace(MODEL_ENDPOINT, f"http://127.0.0.1:{self.port}") for text in texts]
