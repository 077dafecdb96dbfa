"""Applies the tool rails inside the runner, where neither the agent nor an outage of Looptower can lift them."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harnesses.launch import shell_command
from harnesses.protocol import tool_calls
from harnesses.protocol.job import Cause, Job, Result, Status, ToolRail
from harnesses.protocol.rail_entry import RailEntry, RailStatus
from harnesses.protocol.tool_calls import Call
from harnesses.runner import agent_files, rail_verdict
from harnesses.text import command_patterns

# Characters of a call that are shown to a person, who can allow only a call that they can read whole.
MAX_SHOWN = 16_000
MAX_ENTRIES = 50


class ToolCallGuard:
    """Judges one run's tool calls, and collects the entries for its receipt in `entries`."""

    def __init__(
        self,
        job: Job,
        record: Callable[[str, dict[str, Any]], None],
        should_stop: Callable[[], bool],
        redact: Callable[[str], str],
        *,
        audits: bool,
    ) -> None:
        """With `audits`, the rails also judge a call that was made without asking, once it has ended."""
        self._job = job
        self._record = record
        self._should_stop = should_stop
        self._audits = audits
        self._redact = redact
        self._allowed_once = job.rails.allowed_once
        self._open: dict[str, Call] = {}
        self._asked: set[str] = set()
        self.entries: list[dict[str, Any]] = []
        # Set once a rail wants the run ended for a person.
        self.stop: Result | None = None

    def ask(self, call: Call) -> str:
        """Returns why the call may not be made, or "" if it may."""
        if not self._job.rails.at("before_tool"):
            return ""
        self._asked |= {call["id"], tool_calls.identity(call)}
        blocked = self._first_block(call)
        if blocked is None:
            return ""
        rail, reason = blocked
        self._note(rail, "blocked", reason, call, rail.on_block)
        return f"Blocked by the rail `{rail.name}`: {self._redact(reason)}"

    def see(self, kind: str, data: dict[str, Any]) -> None:
        """Takes a tool event. On a result, it audits a call that was not asked about, and runs `after_tool` rails."""
        if kind == "tool_call" and self._job.rails.rails:
            self._open[data["id"]] = data
            tool_calls.forget_oldest(self._open)
        elif kind == "tool_result" and (call := self._open.pop(data["id"], None)):
            was_asked = self._asked & {call["id"], tool_calls.identity(call)}
            if self._audits and not was_asked and (blocked := self._first_block(call)):
                reason = f"The harness made this call without asking, so it may have taken effect. {blocked[1]}"
                self._note(blocked[0], "blocked", reason, call, "escalate", can_be_allowed=False)
            for rail in self._job.rails.at("after_tool"):
                result = {"text": data["text"], "is_error": data["is_error"]}
                status, detail = rail_verdict.verdict(self._run(rail, call, result=result), may_block=False)
                if status != "allowed":
                    self._note(rail, status, detail, call)

    def _first_block(self, call: Call) -> tuple[ToolRail, str] | None:
        """Runs the `before_tool` rails in order. Returns the first that blocks the call and its reason, or None."""
        is_allowed = self._allowed_once == tool_calls.identity(call)
        if is_allowed:
            self._allowed_once = ""
        for rail in self._job.rails.at("before_tool"):
            if rail.script:
                outcome = self._run(rail, call)
                status, detail = rail_verdict.verdict(outcome, may_block=True)
                rail = replace(rail, on_block=rail_verdict.effect(outcome, rail.on_block))
            else:
                status, detail = _match(rail, call)
            if status == "blocked" and is_allowed and rail.on_block == "escalate":
                status, detail = "allowed_once", "A person allowed this call once."
            if status == "blocked":
                return rail, detail
            if status != "allowed":
                self._note(rail, status, detail, call)
        return None

    def _run(self, rail: ToolRail, call: Call, **facts: object) -> shell_command.Outcome:
        job = self._job
        facts["tool"] = agent_files.separate_context_paths(tool_calls.described(call, job.checkout), job.context)
        script_input = json.dumps(job.rails.facts | {"at": rail.at, "rail": rail.name} | facts)
        command = shell_command.Command(
            rail.script, job.rails.folder, rail.timeout, job.rails.env, job.redact, job.rails.sandbox, script_input
        )
        try:
            return shell_command.run(command, self._should_stop)
        except OSError as error:
            return shell_command.Outcome(None, False, False, str(error), 0)

    def _note(
        self,
        rail: ToolRail,
        status: RailStatus,
        detail: str,
        call: Call,
        on_block: str = "",
        *,
        can_be_allowed: bool = True,
    ) -> None:
        """Records a rail's verdict on a call. With `on_block` set to `escalate`, it also asks for the run to end."""
        text = self._redact(tool_calls.format_call(call))
        entry: RailEntry = {
            "name": rail.name,
            "at": rail.at,
            "status": status,
            "on_block": on_block or rail.on_block,
            "detail": self._redact(detail),
            "call": text[: MAX_SHOWN if on_block == "escalate" else 500],
        }
        if on_block == "escalate":
            self.stop = Result(Status.LIMITED, Cause.RAIL, f"The rail `{rail.name}` ended the run.")
            if can_be_allowed and len(text) <= MAX_SHOWN:
                entry["identity"] = tool_calls.identity(call)
        if status != "annotated" and (len(self.entries) < MAX_ENTRIES or entry["on_block"] == "escalate"):
            self.entries = [*self.entries, dict(entry)]
        self._record("rail", dict(entry))


def _match(rail: ToolRail, call: Call) -> tuple[RailStatus, str]:
    try:
        pattern = command_patterns.first_match(rail.deny_commands, call["command"]) if "command" in call else None
    except command_patterns.Unreadable as error:
        return "blocked", str(error)
    return ("blocked", f"Commands that match `{pattern}` are not allowed.") if pattern else ("allowed", "")
