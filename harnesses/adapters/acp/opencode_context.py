"""How OpenCode is given a job's context."""

import json
import os
import shutil
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from harnesses.adapters import settings_files
from harnesses.process import process_tree
from harnesses.protocol import tool_calls
from harnesses.protocol.job import Job

CONFIG = "OPENCODE_CONFIG_CONTENT"
PERMISSION = "OPENCODE_PERMISSION"
CONFIG_FILE_NAMES = ("opencode.json", "opencode.jsonc")
WEB_TOOLS = ("webfetch", "websearch", "codesearch")
# Without `rg`, these download it.
SEARCH_TOOLS = ("grep", "glob")


def variables(job: Job, defaults: dict[str, str]) -> dict[str, str]:
    """Returns the variables that hold OpenCode's settings, with Looptower's additions.

    Settings that cannot be parsed are left as they are, so that OpenCode reports the error itself.
    """
    env = process_tree.inherited_environment() | defaults | job.env
    changed = _earlier_downloads(env) if job.sandbox.filters_network else {}
    with suppress(ValueError, TypeError, AttributeError):
        config = settings_files.parse_json(env.get(CONFIG, "{}"))
        # Without this, a refused call would end the turn.
        config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
        if job.context.skills:
            # This list replaces the one in the operator's files.
            own = settings_files.table(operator_settings(env), "skills").get("paths", [])
            config.setdefault("skills", {})["paths"] = [*own, job.context.skills]
        changed[CONFIG] = json.dumps(config)
    with suppress(ValueError, TypeError, AttributeError):
        rules = json.loads(env[PERMISSION])
        if folders := job.context.folders:
            # OpenCode still asks about the read, the edit or the command itself.
            rules.setdefault("external_directory", {f"{folder}/*": "allow" for folder in folders})
        if job.sandbox.filters_network:
            has_rg = shutil.which("rg", path=(env | changed).get("PATH"))
            denied = dict.fromkeys(WEB_TOOLS if has_rg else (*WEB_TOOLS, *SEARCH_TOOLS), "deny")
            # The last rule that matches a tool decides.
            rules = {tool: rule for tool, rule in rules.items() if tool not in denied} | denied
        changed[PERMISSION] = json.dumps(rules)
    return changed


def tool_name(given: str, job: Job) -> str:
    """Returns Looptower's name for an MCP tool that OpenCode calls SERVER_TOOL, or "" for any other tool."""
    for name in sorted((server.name for server in job.context.mcp_servers), key=len, reverse=True):
        if given.startswith(f"{name}_") and given != "apply_patch":
            return tool_calls.mcp_name(name, given.removeprefix(f"{name}_"))
    return ""


def operator_settings(env: dict[str, str]) -> dict[str, Any]:
    """Returns the operator's OpenCode settings: those of their files, and then those of the variable CONFIG."""
    home = Path(env.get("HOME", "/"))
    usual = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    later = filter(None, (str(home / ".opencode"), env.get("OPENCODE_CONFIG_DIR")))
    files = [*(usual / name for name in ("config.json", *CONFIG_FILE_NAMES)), Path(env.get("OPENCODE_CONFIG", ""))]
    files += [Path(folder, name) for folder in later for name in CONFIG_FILE_NAMES]
    layers = [*map(settings_files.read, files), settings_files.parsed(env.get(CONFIG, ""))]
    return reduce(settings_files.merged, layers)


def _earlier_downloads(env: dict[str, str]) -> dict[str, str]:
    """Returns variables that lead to the list of models and the programs that the operator's OpenCode has fetched."""
    cache, found = Path(env.get("HOME", "/"), ".cache/opencode"), {}
    if os.access(cache / "models.json", os.R_OK):
        found["OPENCODE_MODELS_PATH"] = env.get("OPENCODE_MODELS_PATH") or str(cache / "models.json")
    if os.access(cache / "bin/rg", os.X_OK):
        found["PATH"] = f"{env.get('PATH', os.defpath)}:{cache}/bin"
    return found
