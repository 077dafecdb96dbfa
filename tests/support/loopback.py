"""What the test doubles of servers share: a port on loopback, and a throwaway folder."""

import tempfile
import threading
from contextlib import ExitStack
from http.server import ThreadingHTTPServer
from pathlib import Path


class Double(ExitStack):
    def serve(self, handler, tls=None, address="127.0.0.1"):
        """Until the `with` ends. Returns the address. A handler finds this object at `self.server.double`."""
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="double-", ignore_cleanup_errors=True)))
        server = self.enter_context(ThreadingHTTPServer((address, 0), handler))
        server.double = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(server.shutdown)
        return f"{'https' if tls else 'http'}://{address}:{server.server_port}"
