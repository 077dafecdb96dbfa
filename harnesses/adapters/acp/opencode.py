"""OpenCode's own event feed, which it serves on loopback beside ACP.

Over ACP, OpenCode gives the usage of its last request only, and one error code for every failure. The feed has each
request's usage and the model server's status. It also has the calls and questions of subagents, which ACP leaves out.
"""

import base64
import json
import os
import signal
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from harnesses.adapters import base, spent_credit
from harnesses.adapters.acp import opencode_context
from harnesses.process import ports
from harnesses.protocol.job import Cause, Result, Status

if TYPE_CHECKING:
    from http.client import HTTPResponse

    from harnesses.adapters.acp.adapter import AcpAdapter

EVENTS = "/global/event"
FEED_TIMEOUT_SECONDS = 5.0
# Seconds. OpenCode chooses shorter pauses between retries, so a longer pause was asked for by the model's server.
LONGEST_OWN_PAUSE = 40.0
# A line of the feed is parsed only if it contains one of these.
EVENT_MARKERS = (b'"step-finish"', b'"type":"session.', b'"type":"tool"', b'"permission.asked"')


class Feed:
    """Reads the feed in a thread, and passes its events to the adapter on each call of `read`."""

    def __init__(self, adapter: "AcpAdapter") -> None:
        self._adapter = adapter
        self._cleanup = ExitStack()
        self._port = self._cleanup.enter_context(ports.reserved())
        self._password = os.urandom(16).hex()
        self._session = ""
        self._unread: deque[dict[str, Any]] = deque()
        self._counted: set[str] = set()
        self._is_open, self._is_idle = threading.Event(), threading.Event()
        # The cause of a failure, and the wait that the server asked for.
        self.failure: tuple[Cause, float | None] | None = None

    def added_to(self, launch: base.Launch) -> base.Launch:
        """Returns the launch with the options and variables for the feed and for the job's context."""
        command = [*launch.command, "--hostname", "127.0.0.1", "--port", str(self._port)]
        env = opencode_context.variables(self._adapter.job, launch.env) | {"OPENCODE_SERVER_PASSWORD": self._password}
        return replace(launch, command=command, forced_env=env)

    def start(self, session_id: str) -> None:
        """Connects to the feed. If it does not answer, the run is ended, because its spending could not be followed."""
        self._session = session_id
        threading.Thread(target=self._listen, daemon=True).start()
        if not self._is_open.wait(FEED_TIMEOUT_SECONDS):
            detail = "OpenCode's event feed did not answer, so its spending could not be followed."
            self._adapter.fatal_result = Result(Status.FAILED, Cause.UNAVAILABLE, detail)
        elif self._adapter.job.context.mcp_servers:
            self._note_failed_servers()

    def _note_failed_servers(self) -> None:
        """Records a notice for each MCP server that failed to start.

        A session opens once all the servers have started or failed, and ACP does not say which failed.
        """
        import http.client

        path = f"/mcp?directory={quote(self._adapter.job.checkout)}"
        with suppress(OSError, http.client.HTTPException, ValueError, AttributeError), self._request(path) as response:
            for name, server in json.load(response).items():
                if server.get("status") == "failed":
                    self._adapter.events.append(base.mcp_failure(name, server.get("error")))

    def finish(self) -> None:
        """Waits until the session is idle, and reads the last events. They can arrive after the answer over ACP."""
        if self._is_open.is_set():
            self._is_idle.wait(FEED_TIMEOUT_SECONDS)
        self.read()

    def _request(self, path: str, body: dict[str, str] | None = None) -> "HTTPResponse":
        import http.client

        login = base64.b64encode(f"opencode:{self._password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(
            "127.0.0.1", self._port, timeout=None if path == EVENTS else FEED_TIMEOUT_SECONDS
        )
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
        return connection.getresponse()

    def _listen(self) -> None:
        import http.client

        with suppress(OSError, http.client.HTTPException):
            response = self._request(EVENTS)
            while response.status == 200 and (line := response.readline(base.LONG_LINE)):
                self._is_open.set()
                if any(mark in line for mark in EVENT_MARKERS):
                    with suppress(ValueError, KeyError, TypeError):
                        self._take(json.loads(line.removeprefix(b"data:"))["payload"])
        self._is_idle.set()

    def _take(self, event: dict[str, Any]) -> None:
        self._unread.append(event)
        if event["type"] == "session.idle" and event["properties"]["sessionID"] == self._session:
            self._is_idle.set()
        # The runner sleeps until there is output or a signal, and SIGCHLD makes it poll the adapter again.
        os.kill(os.getpid(), signal.SIGCHLD)

    def read(self) -> None:
        while self._unread:
            event = self._unread.popleft()
            with suppress(AttributeError, KeyError, TypeError):
                match event["type"], event["properties"]:
                    case "message.part.updated", {"part": {"type": "step-finish"} as step}:
                        self._on_step(step)
                    case "message.part.updated", {"part": {"type": "tool"} as part} if self._is_from_subagent(part):
                        self._on_tool(part)
                    case "permission.asked", question if self._is_from_subagent(question):
                        self._on_question(question)
                    case "session.status", {"status": {"type": "retry", "next": due, "message": said}}:
                        self._on_retry(due / 1000 - time.time(), said)
                    case "session.error", {"sessionID": self._session, "error": error}:
                        self._on_error(error["name"], error.get("data") or {})

    def _is_from_subagent(self, properties: dict[str, Any]) -> bool:
        return bool(properties["sessionID"] != self._session)

    def _on_tool(self, part: dict[str, Any]) -> None:
        state = part["state"]
        status = {"running": "in_progress", "completed": "completed", "error": "failed"}.get(state["status"])
        update = {"toolCallId": part["callID"], "name": part["tool"], "status": status, "rawInput": state["input"]}
        output = state.get("output") or state.get("error")
        self._adapter.on_update(update | {"sessionUpdate": "tool_call_update", "rawOutput": output})

    def _on_question(self, question: dict[str, Any]) -> None:
        def answer(reason: str) -> None:
            import http.client

            path = f"/permission/{quote(question['id'])}/reply?directory={quote(self._adapter.job.checkout)}"
            # Without an answer the call is not made.
            with suppress(OSError, http.client.HTTPException):
                self._request(path, {"reply": "reject", "message": reason} if reason else {"reply": "once"}).close()

        is_shell = question["permission"] == "bash"
        subjects = question["patterns"]
        if is_shell:
            known = {"command": "\n".join(subjects)}
        elif subjects == ["*"]:
            known = {}
        else:
            known = {"patterns": subjects}
        known |= question["metadata"]
        call_id = (question.get("tool") or {}).get("callID") or question["id"]
        self._adapter.on_question({"toolCallId": call_id, "name": question["permission"], "rawInput": known}, answer)

    def _on_step(self, step: dict[str, Any]) -> None:
        if step["id"] in self._counted:
            return
        self._counted.add(step["id"])
        used, adapter = step["tokens"], self._adapter
        tokens = {
            "input_tokens": used["input"],
            "output_tokens": used["output"] + used["reasoning"],
            "cache_read_tokens": used["cache"]["read"],
            "cache_write_tokens": used["cache"]["write"],
        }
        adapter.closing = step["reason"] == "stop" and step["sessionID"] == self._session
        dollars = step["cost"] if base.is_amount(step["cost"], base.MAX_DOLLARS) else None
        adapter.count(tokens, adapter.expected_model, dollars)

    def _on_retry(self, pause: float, said: str) -> None:
        if spent_credit.is_spent(said):
            self._adapter.fatal_result = spent_credit.refusal(f"OpenCode failed: {said}")
        elif pause > LONGEST_OWN_PAUSE:
            wait = min(pause, base.MAX_WAIT)
            detail = f"OpenCode was told to wait: {said}"
            self._adapter.fatal_result = Result(Status.FAILED, Cause.RATE_LIMITED, detail, retry_after=wait)

    def _on_error(self, name: str, data: dict[str, Any]) -> None:
        cause = Cause.CREDENTIALS_REFUSED if name == "ProviderAuthError" else base.cause_of(data.get("statusCode"))
        wait = str((data.get("responseHeaders") or {}).get("retry-after", ""))[:7]
        if not cause and data.get("isRetryable"):
            cause = Cause.UNAVAILABLE
        if cause:
            seconds = min(int(wait), base.MAX_WAIT) if wait.isdecimal() else None
            self.failure = cause, seconds
