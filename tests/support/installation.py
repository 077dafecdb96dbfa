"""A real installation in a home of its own, driven through the `looptower` command and HTTP.

with Installation(tmp_path / "home") as site:
    site.up()
    site.add_harness("scripted", [sys.executable, "agent.py"])
    site.cli("apply", "LOOP.md")
"""

import json as jsonlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

LOOPTOWER = Path(sys.executable).with_name("looptower")
NOT_INHERITED = ("LOOPTOWER_", "DJANGO_SETTINGS_MODULE", "DATABASE_URL", "BROKER_URL")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Reply:
    status: int
    content: bytes

    @property
    def text(self):
        return self.content.decode()

    def json(self):
        return jsonlib.loads(self.content)


class Background(subprocess.Popen):
    """A command in its own process group, as a shell starts it. `output` is its stdout and stderr so far."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as file:
            super().__init__(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True, **options
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)


class Installation:
    def __init__(self, home, *, executable=LOOPTOWER, env=None):
        self.home = Path(home).resolve()
        self.executable = executable
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self.env = inherited | {"LOOPTOWER_HOME": str(self.home)} | (env or {})
        self.port = None
        self.server = None
        self._started = []
        # The default working folder, outside the checkout. It also holds the logs.
        self._scratch = tempfile.TemporaryDirectory(prefix="looptower-logs-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def output(self):
        """What the latest `up` has printed."""
        return self.server.output

    @property
    def welcome_link(self):
        """The one-time link for the first admin, as `up` printed it."""
        return re.search(r"http://\S+/welcome/\S+", self.output)[0]

    def cli(self, *args, stdin="", cwd=None, env=None, check=True, timeout=120):
        """Runs a command to its end. With `check`, it must exit 0. It may never print a traceback."""
        done = subprocess.run(
            [self.executable, *map(str, args)],
            input=stdin,
            cwd=cwd or self._scratch.name,
            env=self.env | (env or {}),
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def start(self, *args, cwd=None, through=None):
        """Starts a command in the background. `through` stands in for the program."""
        log = Path(self._scratch.name, f"{len(self._started)}.log")
        process = Background(
            [*(through or [self.executable]), *map(str, args)], log, cwd=cwd or self._scratch.name, env=self.env
        )
        self._started.append(process)
        return process

    def up(self, *flags, cwd=None):
        """Returns once it has printed its welcome and /healthz says 200. A restart keeps the port."""
        self.port = self.port or free_port()
        self.server = self.start("up", "--port", self.port, *flags, cwd=cwd)

        def welcomed():
            assert self.server.poll() is None, self.output
            return "Press Ctrl-C" in self.output

        self.wait_for(welcomed, timeout=120)
        self.wait_for(self.is_healthy)
        return self

    def stop(self):
        """Presses Ctrl-C, and returns the exit code."""
        self.server.ctrl_c()
        return self.server.wait(90)

    def request(self, method, path, body=None, headers=None, timeout=60):
        request = urllib.request.Request(self.url + path, body, headers or {}, method=method)
        try:
            response = OPENER.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, response.read())

    def is_healthy(self):
        try:
            return self.request("GET", "/healthz", timeout=2).status == 200
        except OSError:
            return False

    @cached_property
    def token(self):
        """An admin token."""
        return self.cli("token", "create", "test-admin", "--role", "admin").stdout.strip()

    def api(self, method, path, json=None, *, token=None, headers=None):
        """`path` is whole, such as /api/goals."""
        ours = {"Authorization": f"Bearer {token or self.token}", "Content-Type": "application/json"}
        body = None if json is None else jsonlib.dumps(json).encode()
        return self.request(method, path, body, ours | (headers or {}))

    def items(self, path):
        """The first page of one of the API's lists."""
        reply = self.api("GET", path)
        assert reply.status == 200, reply.text
        return reply.json()["items"]

    def receipts(self, goal_id, kind="iteration"):
        return [receipt for receipt in self.items(f"/api/goals/{goal_id}/receipts") if receipt["kind"] == kind]

    def decisions(self, goal_id):
        return [(receipt["decision"], receipt["reason"]) for receipt in self.receipts(goal_id)]

    def answer(self, item, action, **fields):
        body = {"action": action, "version": item["version"], **fields}
        reply = self.api("POST", f"/api/inbox/{item['id']}/answer", body)
        assert reply.status == 200, reply.text

    def wait_for_state(self, goal_id, state):
        self.wait_for(lambda: self.api("GET", f"/api/goals/{goal_id}").json()["state"] == state)

    def add_harness(self, name, command, **fields):
        body = {"kind": "command", "command": [str(part) for part in command], **fields}
        reply = self.api("PUT", f"/api/harnesses/{name}", body)
        assert reply.status < 300, reply.text

    def wait_for(self, condition, timeout=60):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, "\n".join(["Timed out.", *(each.output for each in self._started)])
            time.sleep(0.1)
        return value

    def processes(self):
        """Every live process of this installation: each has the home in its environment, arguments or folder."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                marks = [process.environ().get("LOOPTOWER_HOME", ""), process.cwd(), *process.cmdline()]
                if any(f"{mark}/".startswith(f"{self.home}/") for mark in marks) and process.pid != os.getpid():
                    found.append(process)
        return found

    def close(self):
        """Leaves no process, whatever state a test ended in."""
        for process in self._started:
            process.terminate()
        for process in self._started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        self._scratch.cleanup()
