"""A tool call, as the data of a `tool_call` event: `id`, `name`, `summary`, `input` and, for a shell, `command`."""

import hashlib
import json
import posixpath
import shlex
from typing import Any

Call = dict[str, Any]

MAX_OPEN = 1000
# The names that agents give to a tool's arguments: those that can serve as a summary, a working folder or a file's
# path.
SUMMARY_KEYS = ("file_path", "filePath", "notebook_path", "pattern", "path", "url", "query", "description")
FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")
PATH_KEYS = ("file_path", "filePath", "filepath", "notebook_path", "path")
# The names of tools, in lower case, by what the tool does.
KINDS = {
    "edit": ("edit", "write", "multiedit", "notebookedit", "apply_patch", "delete", "move"),
    "read": ("read", "grep", "glob", "search", "imageview"),
}


def call(call_id: object, name: object, arguments: Any, *, command: str | None = None, summary: str = "") -> Call:
    """Builds a call. Its summary is the command, or else the given summary, or else the most telling argument."""
    named = arguments if isinstance(arguments, dict) else {}
    summary = command or summary or next((named[key] for key in SUMMARY_KEYS if isinstance(named.get(key), str)), "")
    shell = {} if command is None else {"command": command}
    return {"id": str(call_id), "name": str(name), "summary": summary, "input": arguments, **shell}


def mcp_name(server: str, tool: str) -> str:
    """Returns an MCP tool's name as Claude Code spells it, so that one rail matches the tool on every harness."""
    return f"mcp__{server}__{tool}"


def forget_oldest(open_calls: dict[str, Any]) -> None:
    """Drops the oldest call once more than MAX_OPEN await their result, which a harness may never send."""
    if len(open_calls) > MAX_OPEN:
        del open_calls[next(iter(open_calls))]


def with_folders_inside(checkout: str, arguments: Any) -> Any:
    """Makes a command's working folder relative to the checkout, so that the call is the same in every checkout."""
    folders = {key: inside(checkout, folder) for key in FOLDER_KEYS for folder in _strings_at(arguments, (key,))}
    return arguments | folders if folders else arguments


def format_call(call: Call) -> str:
    """Returns the call as text: a shell command with its folder, or another tool's name and input.

    A command's other arguments, such as its description, are left out because they change from try to try.
    """
    if "command" in call:
        folder = next(iter(_strings_at(call["input"], FOLDER_KEYS)), ".")
        return str(call["command"]) if folder == "." else f"cd {shlex.quote(folder)} && {call['command']}"
    return f"{call['name']} {json.dumps(call['input'], ensure_ascii=False, sort_keys=True)}"


def identity(call: Call) -> str:
    """A digest that is equal for two calls that do the same thing, whatever their ids."""
    return hashlib.sha256(json.dumps(["command" in call, format_call(call)]).encode()).hexdigest()


def described(call: Call, checkout: str) -> Call:
    """Returns the call with a `kind` and `paths` added, which mean the same on every harness."""
    given = call["input"] if isinstance(call["input"], dict) else {}
    lists = (given[key] for key in ("changes", "locations", "content", "files") if isinstance(given.get(key), list))
    parts = [given, *(part for each in lists for part in each)]
    paths = {inside(checkout, path) for part in parts for path in _strings_at(part, PATH_KEYS)}
    kind = next((kind for kind, names in KINDS.items() if call["name"].lower() in names), "other")
    return call | {"kind": "shell" if "command" in call else kind, "paths": sorted(paths)}


def inside(checkout: str, path: str) -> str:
    """Returns the path relative to the checkout, or as an absolute path if it lies outside."""
    whole = posixpath.normpath(posixpath.join(checkout, path))
    return "." if whole == checkout else whole.removeprefix(f"{checkout}/")


def _strings_at(arguments: Any, keys: tuple[str, ...]) -> list[str]:
    values = (arguments.get(key) for key in keys) if isinstance(arguments, dict) else ()
    return [value for value in values if value and isinstance(value, str)]
