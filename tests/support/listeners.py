"""A web server on loopback that stands for any host, and records what reaches it."""

import threading
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import Double


class Listener(Double):
    """Answers each request with its path and body. `/stream` sends its second line only after `go_on` is set."""

    def __enter__(self):
        self.requests, self.connections, self.go_on = [], 0, threading.Event()
        self.url = self.serve(_Handler)
        self.port = int(self.url.rpartition(":")[2])
        self.host = f"localhost:{self.port}"
        self.callback(self.go_on.set)
        return self


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.double.connections += 1

    def do_GET(self):
        self.server.double.requests.append((self.command, self.path, self.headers))
        body = self.path.encode() + self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(302 if self.path.endswith("/moved") else 200)
        self.send_header("Location", "/elsewhere")
        if self.path.endswith("/stream"):
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"6\r\nfirst\n\r\n")
            self.server.double.go_on.wait(60)
            self.wfile.write(b"7\r\nsecond\n\r\n0\r\n\r\n")
        else:
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        """Plays an upstream proxy, and then the host at the tunnel's end."""
        self.server.double.requests.append((self.command, self.path, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def log_message(self, *_):
        pass
