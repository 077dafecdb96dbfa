"""A tool call, as the data of a `tool_call` event: `id`, `name`, `summary`, `input` and, for a shell, `command`."""

import hashlib
import json
from typing import Any

Call = dict[str, Any]

SUMMARY_KEYS = ("file_path", "filePath", "notebook_path", "pattern", "path", "url", "query", "description")


def call(call_id: object, name: object, arguments: Any, *, command: str | None = None, summary: str = "") -> Call:
    named = arguments if isinstance(arguments, dict) else {}
    summary = command or summary or next((named[key] for key in SUMMARY_KEYS if isinstance(named.get(key), str)), "")
    shell = {} if command is None else {"command": command}
    return {"id": str(call_id), "name": str(name), "summary": summary, "input": arguments, **shell}


def spelled(call: Call) -> str:
    """All that makes it this call. A command's other arguments, such as its description, change from try to try."""
    if "command" in call:
        return str(call["command"])
    return f"{call['name']} {json.dumps(call['input'], ensure_ascii=False, sort_keys=True)}"


def identity(call: Call) -> str:
    return hashlib.sha256(json.dumps(["command" in call, spelled(call)]).encode()).hexdigest()
