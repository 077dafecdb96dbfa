"""What the test doubles of servers share: a port on loopback, and a throwaway folder."""

import tempfile
import threading
from contextlib import ExitStack
from http.server import ThreadingHTTPServer
from pathlib import Path


class Double(ExitStack):
    def serve(self, handler):
        """Until the `with` ends. Returns the address. A handler finds this object at `self.server.double`."""
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="double-", ignore_cleanup_errors=True)))
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.double = self
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"
