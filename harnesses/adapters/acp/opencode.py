"""OpenCode's own event feed, which it serves on loopback beside ACP.

Over ACP, OpenCode gives the usage of its last request only, and one error code for every failure. The feed has each
request's usage and the model server's status. It also has the calls and questions of subagents, which ACP leaves out.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from harnesses.adapters import base, spent_credit
from harnesses.adapters.acp import opencode_context
from harnesses.process import ports
from harnesses.protocol.job import Cause, Result, Status

if TYPE_CHECKING:
    from harnesses.adapters.acp.adapter import AcpAdapter

RELAY = Path(__file__).resolve().with_name("opencode_relay.py")
EVENTS = "/global/event"
FEED_TIMEOUT_SECONDS = 10.0
# Seconds. OpenCode chooses shorter pauses between retries, so a longer pause was asked for by the model's server.
LONGEST_OWN_PAUSE = 40.0


class Feed:
    """Asks `opencode_relay` for the feed, and passes its events to the adapter."""

    def __init__(self, adapter: "AcpAdapter") -> None:
        self._adapter = adapter
        self._cleanup = ExitStack()
        self._port = self._cleanup.enter_context(ports.reserved())
        self._session = ""
        self._sent = 0
        # The relay's answers, by the number of the request.
        self._answers: dict[int, Any] = {}
        self._counted: set[str] = set()
        self._is_idle = False
        # The cause of a failure, and the wait that the server asked for.
        self.failure: tuple[Cause, float | None] | None = None

    def added_to(self, launch: base.Launch) -> base.Launch:
        """Returns the launch with the relay, and the options and variables for the feed and for the job's context."""
        command = [*launch.command, "--hostname", "127.0.0.1", "--port", str(self._port)]
        password = {"OPENCODE_SERVER_PASSWORD": os.urandom(16).hex()}
        env = opencode_context.variables(self._adapter.job, launch.env) | password
        relay = [os.path.realpath(sys.executable), "-I", "-S", str(RELAY), str(self._port)]
        return replace(launch, command=command, forced_env=env, through=relay)

    async def start(self, session_id: str) -> None:
        """Opens the feed. If it does not answer, the run is ended, because its spending could not be followed."""
        self._session = session_id
        if not await self._answer_to(EVENTS):
            detail = "OpenCode's event feed did not answer, so its spending could not be followed."
            self._adapter.fatal_result = Result(Status.FAILED, Cause.UNAVAILABLE, detail)
        elif self._adapter.job.context.mcp_servers:
            # A session opens once all the servers have started or failed, and ACP does not say which failed.
            servers = await self._answer_to(f"/mcp?directory={quote(self._adapter.job.checkout)}")
            with suppress(AttributeError):
                for name, server in servers.items():
                    if server.get("status") == "failed":
                        self._adapter.events.append(base.mcp_failure(name, server.get("error")))

    async def finish(self) -> None:
        """Waits until the session is idle, since the last events can arrive after the answer over ACP."""
        # The feed is the first request. Its answer changes to None when it closes.
        await _until(lambda: self._is_idle or not self._answers.get(1))

    def _request(self, path: str, body: dict[str, str] | None = None) -> int:
        self._sent += 1
        self._adapter.send(relay=self._sent, path=path, body=body)
        return self._sent

    async def _answer_to(self, path: str) -> Any:
        number = self._request(path)
        await _until(lambda: number in self._answers)
        return self._answers.get(number)

    def receive(self, message: dict[str, Any]) -> None:
        """Takes one line of the relay's."""
        with suppress(AttributeError, KeyError, TypeError):
            if "answer" in message:
                self._answers[message["relay"]] = message["answer"]
                return
            match message["event"]["type"], message["event"]["properties"]:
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
                case "session.idle", {"sessionID": self._session}:
                    self._is_idle = True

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
            path = f"/permission/{quote(question['id'])}/reply?directory={quote(self._adapter.job.checkout)}"
            self._request(path, {"reply": "reject", "message": reason} if reason else {"reply": "once"})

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


async def _until(condition: Callable[[], bool]) -> None:
    """Waits for the condition, up to FEED_TIMEOUT_SECONDS. The event loop runs only in short turns, so this is idle."""
    import asyncio

    deadline = time.monotonic() + FEED_TIMEOUT_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0)
