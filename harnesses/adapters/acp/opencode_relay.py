"""Runs OpenCode, and carries requests to its HTTP server over the same stdin and stdout as ACP.

That server listens on the run's own loopback, which the runner cannot reach. This file is run by its path, inside the
sandbox and without site packages. Its arguments are the server's port and OpenCode's command.

A line `{"relay": ID, "path": …, "body": …}` on stdin is answered with `{"relay": ID, "answer": …}`, which has null if
the request failed. The request for EVENTS is answered once the feed is open, and each event then comes as
`{"relay": ID, "event": …}`. Every other line passes through.
"""

import base64
import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

EVENTS = "/global/event"
PASSWORD = "OPENCODE_SERVER_PASSWORD"
TIMEOUT_SECONDS = 5.0
# In bytes. A longer event is dropped.
LONGEST_EVENT = 7 * 1024 * 1024
# An event is passed on only if it contains one of these.
EVENT_MARKERS = (
    *(b'"step-finish"', b'"type":"tool"', b'"permission.asked"'),
    *(b'"session.idle"', b'"session.error"', b'"type":"retry"'),
)


class Relay:
    def __init__(self, port: int) -> None:
        self._port = port
        self._stdout = threading.Lock()

    def pass_input(self, to_agent: IO[bytes]) -> None:
        with suppress(OSError), to_agent, open(0, "rb", closefd=False) as lines:
            for line in lines:
                if line.startswith(b'{"relay":'):
                    _in_background(self._serve, json.loads(line))
                else:
                    to_agent.write(line)
                    to_agent.flush()

    def pass_output(self, from_agent: IO[bytes]) -> None:
        while part := from_agent.readline(LONGEST_EVENT):
            with self._stdout:
                _write(part)
                while not part.endswith(b"\n") and (part := from_agent.readline(LONGEST_EVENT)):
                    _write(part)

    def _serve(self, request: dict[str, Any]) -> None:
        answer = None
        with suppress(OSError, ValueError, http.client.HTTPException):
            response = self._request(request["path"], request["body"])
            if response.status == 200 and request["path"] == EVENTS:
                self._pass_events(request["relay"], response)
            elif response.status == 200:
                answer = json.load(response)
        self._say(relay=request["relay"], answer=answer)

    def _pass_events(self, number: int, response: http.client.HTTPResponse) -> None:
        # The first event says that the feed is connected.
        if response.readline(LONGEST_EVENT):
            self._say(relay=number, answer=True)
        while line := response.readline(LONGEST_EVENT):
            if any(marker in line for marker in EVENT_MARKERS):
                with suppress(ValueError, KeyError, TypeError):
                    self._say(relay=number, event=json.loads(line.removeprefix(b"data:"))["payload"])

    def _request(self, path: str, body: object) -> http.client.HTTPResponse:
        login = base64.b64encode(f"opencode:{os.environ[PASSWORD]}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        timeout = None if path == EVENTS else TIMEOUT_SECONDS
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=timeout)
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
        return connection.getresponse()

    def _say(self, **message: object) -> None:
        with self._stdout:
            _write(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")


def _write(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


def _in_background(work: Callable[[Any], None], argument: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=[argument], daemon=True)
    thread.start()
    return thread


def main() -> None:
    relay, command = Relay(int(sys.argv[1])), sys.argv[2:]
    # The runner signals OpenCode itself, and this process ends as OpenCode does.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"Could not start {command[0]}: {error.strerror}.")
    _in_background(relay.pass_input, agent.stdin)
    output = _in_background(relay.pass_output, agent.stdout)
    code = agent.wait()
    # A process that OpenCode left behind may keep the pipe open.
    output.join(1)
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main()
