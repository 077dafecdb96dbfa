"""An HTTP server on loopback. It serves the package that setup downloads, and hears from each script as it starts."""

from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import psutil

from benchmarks.chaos.verdicts import project
from benchmarks.chaos.verdicts.injector import Injector
from tests.support.loopback import Double


class Server(Double):
    def __init__(self, injector: Injector) -> None:
        super().__init__()
        self._injector = injector

    def __enter__(self) -> Self:
        self.url: str = self.serve(_Handler)
        return self

    def answer(self, path: str, query: dict[str, str]) -> tuple[HTTPStatus, str]:
        injector, pid, folder = self._injector, int(query["pid"]), Path(query["folder"])
        match path:
            case "/download":
                if not injector.may_download(query["base"], pid, folder):
                    return HTTPStatus.SERVICE_UNAVAILABLE, ""
                return HTTPStatus.OK, project.LIBRARY
            case "/check":
                return HTTPStatus.OK, injector.start_check(query["base"], pid, folder)
            case "/agent":
                return HTTPStatus.OK, injector.start_agent(query["goal"], query["execution"], pid, folder)
            case "/done":
                injector.finish(pid)
            case "/no-room":
                injector.note_failed_write(pid)
            case _:
                return HTTPStatus.NOT_FOUND, ""
        return HTTPStatus.OK, ""


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        try:
            status, text = self.server.double.answer(address.path, dict(parse_qsl(address.query)))
        except (FileNotFoundError, psutil.NoSuchProcess):
            # The script was ended and its checkout removed while this request waited for its turn.
            status, text = HTTPStatus.GONE, ""
        try:
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())
        except ConnectionError:
            # The script was killed while it waited for this reply.
            pass

    def log_message(self, *_: object) -> None:
        pass
