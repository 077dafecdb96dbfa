"""How OpenCode is given a job's context."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from harnesses.adapters import login_files
from harnesses.process import process_tree
from harnesses.protocol import tool_calls
from harnesses.protocol.job import Job

CONFIG = "OPENCODE_CONFIG_CONTENT"
PERMISSION = "OPENCODE_PERMISSION"
CONFIG_FILE_NAMES = ("opencode.json", "opencode.jsonc")
_STRING = r'("(?:[^"\\]|\\.)*")'


def variables(job: Job, defaults: dict[str, str]) -> dict[str, str]:
    """Returns the variables that hold OpenCode's settings, with Looptower's additions.

    Settings that cannot be parsed are left as they are, so that OpenCode reports the error itself.
    """
    env = process_tree.inherited_environment() | defaults | job.env
    changed = {}
    with suppress(ValueError, TypeError, AttributeError):
        config = _parsed(env.get(CONFIG, "{}"))
        # Without this, a refused call would end the turn.
        config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
        if job.context.skills:
            # This list replaces the one in the operator's files.
            config.setdefault("skills", {}).setdefault("paths", _operator_skill_folders(env)).append(job.context.skills)
        changed[CONFIG] = json.dumps(config)
    if folders := job.context.folders:
        with suppress(ValueError, TypeError):
            # OpenCode still asks about the read, the edit or the command itself.
            outside = {f"{folder}/*": "allow" for folder in folders}
            rules = json.loads(env[PERMISSION])
            changed[PERMISSION] = json.dumps(rules | {"external_directory": outside} | rules)
    return changed


def tool_name(given: str, job: Job) -> str:
    """Returns Looptower's name for an MCP tool that OpenCode calls SERVER_TOOL, or "" for any other tool."""
    for name in sorted((server.name for server in job.context.mcp_servers), key=len, reverse=True):
        if given.startswith(f"{name}_") and given != "apply_patch":
            return tool_calls.mcp_name(name, given.removeprefix(f"{name}_"))
    return ""


def _operator_skill_folders(env: dict[str, str]) -> list[str]:
    """Returns the skill folders that the operator's OpenCode settings name."""
    home = login_files.home_of(env)
    usual = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    later = filter(None, (str(home / ".opencode"), env.get("OPENCODE_CONFIG_DIR")))
    files = [*(usual / name for name in ("config.json", *CONFIG_FILE_NAMES)), Path(env.get("OPENCODE_CONFIG", ""))]
    for file in reversed([*files, *(Path(folder, name) for folder in later for name in CONFIG_FILE_NAMES)]):
        with suppress(OSError, ValueError, KeyError, TypeError):
            # An agent can write in these folders, and reading a pipe would never end.
            if file.is_file():
                return [*_parsed(file.read_text())["skills"]["paths"]]
    return []


def _parsed(text: str) -> Any:
    """Parses JSON that may have comments and trailing commas."""
    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(f"{_STRING}|{extra}", r"\1", text, flags=re.DOTALL)
    return json.loads(text)
