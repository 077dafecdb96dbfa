"""How Claude Code is given a job's context.

The exchange folder needs no option, as Claude Code's file tools are allowed everywhere. With `--add-dir`, Claude Code
would also obey a CLAUDE.md that an agent had left there.
"""

import json
from pathlib import Path
from typing import Any

from harnesses.adapters import base
from harnesses.protocol.job import Job

PLUGIN = "loop"
# Claude Code expands `${NAME}` in an MCP server's settings, once, and has no escape. This text expands to `${`.
ESCAPED_DOLLAR_BRACE = "${LOOPTOWER_UNSET:-$}{"


def options_and_files(job: Job, folder: Path, *, has_rails: bool) -> tuple[list[str], dict[str, str | Path]]:
    """Returns the options for the job's skills and MCP servers, and the files in `folder` that they name."""
    context = job.context
    options: list[str] = []
    files: dict[str, str | Path] = {}
    allowed = [f"mcp__{server.name}" for server in context.mcp_servers]
    if context.skills:
        files["plugin/.claude-plugin/plugin.json"] = json.dumps({"name": PLUGIN})
        files["plugin/skills"] = Path(context.skills)
        options += ["--plugin-dir", str(folder / "plugin")]
        allowed.append(f"Skill({PLUGIN}:*)")
    if context.mcp_servers:
        files["mcp.json"] = base.mcp_config(job).replace("${", ESCAPED_DOLLAR_BRACE)
        options += ["--mcp-config", str(folder / "mcp.json")]
    if allowed and not has_rails:
        options += ["--allowedTools", *allowed]
    return options, files


def failures(init: dict[str, Any]) -> list[base.Event]:
    """Returns a notice for each MCP server that the `init` event lists as failed."""
    return [base.mcp_failure(each["name"]) for each in init.get("mcp_servers", []) if each["status"] == "failed"]
