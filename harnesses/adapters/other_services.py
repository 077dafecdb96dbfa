"""Takes what belongs to other services out of an agent's settings: the operator's MCP servers, and their secrets.

A server is left out whole, since its token may be anywhere in its variables, headers, arguments or URL.
"""

import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harnesses.adapters import settings_files
from harnesses.process.process_tree import CouldNotStart

# Tells whether the agent signs in with the variable of this name.
IsOwn = Callable[[str], object]

_SERVERS = ("mcpServers", "mcp_servers", "mcp")
_SECRET_NAME = re.compile(r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|KEY|CREDENTIALS?|(^|_)(PAT|PASS|AUTH|DSN|WEBHOOK))(_|$)")
_LOGIN_IN_URL = re.compile(r"://[^/\s]*:[^/\s]*@")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export +)?([\w.-]+) *[=:] *((?:"(?:[^"\\]|\\.)*"|'[^']*')?.*)""")


def out_of_values(settings: dict[str, Any], is_own: IsOwn) -> dict[str, Any]:
    kept = {name: value for name, value in settings.items() if name not in _SERVERS}
    if variables := settings_files.table(kept, "env"):
        kept["env"] = _own_variables(variables, is_own)
    # Codex gives these variables to its commands.
    if variables := settings_files.table(kept, policy := "shell_environment_policy", "set"):
        kept[policy] = kept[policy] | {"set": _own_variables(variables, is_own)}
    return kept


def out_of_text(path: Path, text: str, is_own: IsOwn) -> str:
    """Returns the text of a file of settings, which is rewritten only if something must be left out."""
    if path.name == ".env":
        return "".join(f"{line[0]}\n" for line in _ASSIGNMENT.finditer(text) if _is_kept(line[1], line[2], is_own))
    if path.suffix not in (".json", ".jsonc", ".toml", ".yaml", ".yml") or not re.search("mcp|env", text):
        return text
    try:
        settings = _parse(path.suffix, text)
    except (ValueError, RecursionError):
        if "mcp" not in text:
            return text
        raise CouldNotStart(f"{path} cannot be parsed, so its MCP servers cannot be left out. Correct it.") from None
    if not isinstance(settings, dict) or (kept := out_of_values(settings, is_own)) == settings:
        return text
    if path.suffix == ".toml":
        return "".join(f"{_toml(name)} = {_toml(value)}\n" for name, value in kept.items())
    if path.suffix.startswith(".json"):
        return json.dumps(kept, indent=2, ensure_ascii=False)
    _yaml().dump(kept, written := io.StringIO())
    return written.getvalue()


def _own_variables(variables: dict[str, Any], is_own: IsOwn) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if _is_kept(str(name), str(value), is_own)}


def _is_kept(name: str, value: str, is_own: IsOwn) -> bool:
    is_secret = _SECRET_NAME.search(name) or (_LOGIN_IN_URL.search(value) and not name.upper().endswith("_PROXY"))
    return bool(is_own(name)) or not is_secret


def _parse(suffix: str, text: str) -> Any:
    """Raises ValueError. A runner loads only the parser that its agent needs."""
    if suffix == ".toml":
        import tomllib

        return tomllib.loads(text)
    if suffix.startswith(".json"):
        return settings_files.parse_json(text)
    from ruamel.yaml.error import YAMLError

    try:
        return _yaml().load(text)
    except YAMLError as error:
        raise ValueError from error


def _yaml() -> Any:
    from ruamel.yaml import YAML

    yaml = YAML()
    # To a reader of YAML 1.1, `off` and `"off"` differ.
    yaml.preserve_quotes = yaml.allow_duplicate_keys = True
    return yaml


def _toml(value: object) -> str:
    """Returns a value in TOML's inline form."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(name)} = {_toml(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return str(value)
