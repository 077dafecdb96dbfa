"""Builds the request for a UHP task, and reads the response.

UHP transfers only files, so the repository is sent as a git bundle, and the agent's work comes back as a patch.
"""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harnesses.adapters import base
from harnesses.adapters.uhp import client
from harnesses.adapters.uhp.task_record import Record
from harnesses.protocol import run_folder, tool_calls
from harnesses.protocol.job import Cause, Job, Result, Status

CLONE = """

# The repository

The attached file {name}.bundle is a git bundle of the repository. Work only in a new clone of it:

    git clone {name}.bundle {name}
"""
HAND_BACK = """
Only one patch comes back from you, so make it your last step, even if you are blocked or changed nothing:

    git -C {name} add -A && git -C {name} diff --cached --binary {commit} > {name}.patch
"""


def name_of(record: Record) -> str:
    """Returns the base name of the bundle, the clone and the patch.

    It is unique to the attempt, since a server may give an old file's bytes for a name that it has seen.
    """
    return f"looptower-{record.key[:13]}"


def request(job: Job, record: Record, previous: str | None) -> dict[str, Any]:
    """Returns the body of the request that creates the task. `previous` is the id of the response to continue."""
    remote, name = job.remote, name_of(record)
    assert remote is not None
    steps = ""
    if remote.commit:
        steps = CLONE + HAND_BACK if remote.wants_patch else CLONE
    text = f"{record.marker}\n{job.prompt}{steps.format(name=name, commit=remote.commit)}"
    content = [{"type": "input_text", "text": text}]
    if remote.commit:
        bundle = base64.b64encode(Path(remote.folder, run_folder.BUNDLE).read_bytes()).decode()
        data = f"data:application/octet-stream;base64,{bundle}"
        content.append({"type": "input_file", "filename": f"{name}.bundle", "file_data": data})
    optional = {
        "model": job.model,
        "metadata": remote.harness_id and {"harness_id": remote.harness_id},
        "previous_response_id": previous,
    }
    return {
        "input": [{"role": "user", "content": content}],
        "background": True,
        # So that the server ends the task even if Looptower cannot reach it.
        "timeout_seconds": max(1, round(job.caps.seconds)),
        **{key: value for key, value in optional.items() if value},
    }


def objects(value: object) -> list[dict[str, Any]]:
    """Returns the JSON objects in a list, or an empty list if the value is no list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def part(fields: dict[str, Any], key: str) -> dict[str, Any]:
    """Returns the JSON object under the key, or an empty dict if the value is missing or is no object."""
    return value if isinstance(value := fields.get(key), dict) else {}


def events(response: dict[str, Any]) -> Iterator[base.Event]:
    for item in objects(response.get("output")):
        if item.get("type") == "message" and _text(item).strip():
            yield "message", {"text": _text(item)}
        elif item.get("type") == "function_call":
            yield "tool_call", _call(item)
        elif item.get("type") == "function_call_output":
            yield base.tool_result(item.get("call_id"), str(item.get("output", "")), item.get("status") == "failed")


def _call(item: dict[str, Any]) -> tool_calls.Call:
    try:
        arguments = json.loads(item.get("arguments", ""))
    except (ValueError, TypeError, RecursionError):
        arguments = item.get("arguments")
    command = arguments.get("command") if isinstance(arguments, dict) else None
    command = command if isinstance(command, str) else None
    return tool_calls.call(item.get("call_id"), item.get("name"), arguments, command=command)


def _text(message: dict[str, Any]) -> str:
    parts = objects(message.get("content"))
    return "".join(str(each.get("text", "")) for each in parts if each.get("type") == "output_text")


def closing_message(response: dict[str, Any]) -> str:
    """Returns the agent's last message. A question for a person is returned as a `BLOCKED:` line."""
    for item in reversed(objects(response.get("output"))):
        if item.get("type") == "input_request":
            return f"BLOCKED: {' '.join(str(item.get('prompt', '')).split())}"
        if item.get("type") == "message" and _text(item).strip():
            return _text(item)
    return ""


def citations(response: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in objects(response.get("output")):
        for content in objects(item.get("content")):
            yield from objects(content.get("annotations"))


def result(response: dict[str, Any]) -> Result:
    """Returns the status, cause and detail for a task that has ended."""
    status, error = response["status"], part(response, "error")
    reason = part(response, "incomplete_details").get("reason")
    if status == "completed" or (status == "incomplete" and reason == "input_required"):
        return Result(Status.FINISHED)
    if "timeout" in (reason, error.get("code")):
        return Result(Status.LIMITED, Cause.DEADLINE, "The server ended the task at its time limit.")
    if status == "cancelled":
        return Result(Status.INTERRUPTED, detail="The task was cancelled on the server.")
    if status == "incomplete":
        return Result(Status.FAILED, Cause.UNFINISHED, f"The task stopped early: {reason or 'no reason was given'}.")
    detail = f"The task failed ({error.get('code') or 'no code'}): {error.get('message') or 'no reason was given.'}"
    return Result(Status.FAILED, client.cause_of(error) or Cause.EXIT, detail)
