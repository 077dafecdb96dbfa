"""A tool call, as the data of a `tool_call` event: `id`, `name`, `summary`, `input` and, for a shell, `command`."""

import hashlib
import json
import posixpath
import shlex
from typing import Any

Call = dict[str, Any]

MAX_OPEN = 1000
SUMMARY_KEYS = ("file_path", "filePath", "notebook_path", "pattern", "path", "url", "query", "description")
FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")
PATH_KEYS = ("file_path", "filePath", "filepath", "notebook_path", "path")
KINDS = {
    "edit": ("edit", "write", "multiedit", "notebookedit", "apply_patch", "delete", "move"),
    "read": ("read", "grep", "glob", "search", "imageview"),
}


def call(call_id: object, name: object, arguments: Any, *, command: str | None = None, summary: str = "") -> Call:
    named = arguments if isinstance(arguments, dict) else {}
    summary = command or summary or next((named[key] for key in SUMMARY_KEYS if isinstance(named.get(key), str)), "")
    shell = {} if command is None else {"command": command}
    return {"id": str(call_id), "name": str(name), "summary": summary, "input": arguments, **shell}


def mcp_name(server: str, tool: str) -> str:
    """Claude Code's spelling, so that one rail knows the tool on each harness."""
    return f"mcp__{server}__{tool}"


def forget_oldest(open_calls: dict[str, Any]) -> None:
    """Bounds a table of calls that await their result, which a harness may never send."""
    if len(open_calls) > MAX_OPEN:
        del open_calls[next(iter(open_calls))]


def with_folders_inside(checkout: str, arguments: Any) -> Any:
    """A command's arguments, with one spelling of its folder in every checkout."""
    folders = {key: inside(checkout, folder) for key in FOLDER_KEYS for folder in _named(arguments, (key,))}
    return arguments | folders if folders else arguments


def spelled(call: Call) -> str:
    """All that makes it this call. A command's other arguments, such as its description, change from try to try."""
    if "command" in call:
        folder = next(iter(_named(call["input"], FOLDER_KEYS)), ".")
        return str(call["command"]) if folder == "." else f"cd {shlex.quote(folder)} && {call['command']}"
    return f"{call['name']} {json.dumps(call['input'], ensure_ascii=False, sort_keys=True)}"


def identity(call: Call) -> str:
    return hashlib.sha256(json.dumps(["command" in call, spelled(call)]).encode()).hexdigest()


def described(call: Call, checkout: str) -> Call:
    """With a `kind` and `paths` that mean the same on every harness."""
    given = call["input"] if isinstance(call["input"], dict) else {}
    lists = (given[key] for key in ("changes", "locations", "content", "files") if isinstance(given.get(key), list))
    parts = [given, *(part for each in lists for part in each)]
    paths = {inside(checkout, path) for part in parts for path in _named(part, PATH_KEYS)}
    kind = next((kind for kind, names in KINDS.items() if call["name"].lower() in names), "other")
    return call | {"kind": "shell" if "command" in call else kind, "paths": sorted(paths)}


def inside(checkout: str, path: str) -> str:
    """Relative to the checkout, unless it lies outside."""
    whole = posixpath.normpath(posixpath.join(checkout, path))
    return "." if whole == checkout else whole.removeprefix(f"{checkout}/")


def _named(arguments: Any, keys: tuple[str, ...]) -> list[str]:
    values = (arguments.get(key) for key in keys) if isinstance(arguments, dict) else ()
    return [value for value in values if value and isinstance(value, str)]
