"""The bounds that the trackers' and UHP's clients share."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from harnesses.bounded_http import BoundedSession, ReplyTooLarge


class Redirect(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(307)
        self.send_header("Location", "/again")
        self.end_headers()
        self.wfile.write(b"x" * 100)


@pytest.fixture
def url():
    with HTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_redirect_is_not_followed_and_its_body_is_bounded(url):
    with BoundedSession(url, (5, 5), 60) as session:
        response, content = session.fetch("GET", url, 100)
        assert (response.status_code, content) == (307, b"x" * 100)
        with pytest.raises(ReplyTooLarge):
            session.fetch("GET", url, 99)


def test_a_body_that_comes_too_late_is_a_timeout(url):
    with BoundedSession(url, (5, 5), -1) as session, pytest.raises(requests.Timeout):
        session.fetch("GET", url, 100)
