"""The oldest version of each agent program that works, and how to ask a program for its version.

Each minimum was found by running the contract tests on older releases, against a scripted model.
"""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from harnesses.adapters.acp import known_agents

Version = tuple[int, ...]

# A line such as `codex-cli 0.177.3`, `2.1.358 (Claude Code)`, `1.19.5` or `git version 2.39.5 (Apple Git-154)`.
VERSION_LINE = re.compile(r"^(?:[a-z][a-z -]* )?v?(\d{1,9})\.(\d{1,9})\.(\d{1,12})(?!\d)", re.IGNORECASE | re.MULTILINE)
# Keeps a program from looking for updates or for lists of models just to say its version.
OFFLINE = {"DISABLE_AUTOUPDATER": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


class Need(StrEnum):
    """Something that a loop can ask of its harness, and that older versions lack."""

    RESUME = "`context: resume`"
    TOOL_RAILS = "rails at `before_tool`"
    SKILLS = "`skills`"
    MCP_SERVERS = "`mcp_servers`"


@dataclass(frozen=True)
class Program:
    """An agent program, and the oldest versions of it that work."""

    title: str
    # The program's package on npm.
    package: str
    oldest: Version
    oldest_for: dict[Need, Version] = field(default_factory=dict)

    def floor(self, needs: set[Need]) -> tuple[Version, Need | None]:
        """The oldest version that meets the needs, and the need that decides it if one does."""
        floors = [(version, need) for need, version in self.oldest_for.items() if need in needs]
        return max(floors, default=(self.oldest, None))


# Rails need `--permission-mode manual`, which came with 2.1.200.
CLAUDE_CODE = Program("Claude Code", "@anthropic-ai/claude-code", (2, 1, 70), {Need.TOOL_RAILS: (2, 1, 200)})
# Codex refuses to disable a feature that it does not know. The adapter always disables `unbounded_connection_retries`,
# and one more feature each for rails and for skills.
CODEX = Program(
    "Codex",
    "@openai/codex",
    (0, 148, 0),
    {Need.RESUME: (0, 154, 0), Need.TOOL_RAILS: (0, 154, 0), Need.SKILLS: (0, 166, 0), Need.MCP_SERVERS: (0, 167, 2)},
)
OPENCODE = Program("OpenCode", "opencode-ai", (1, 14, 34))


def program_of(kind: str, command: list[str]) -> Program | None:
    """The program that a harness runs, or None if Looptower knows no minimum version for it."""
    if kind == "acp":
        return OPENCODE if known_agents.agent_for(command) is known_agents.OPENCODE else None
    return {"claude-code": CLAUDE_CODE, "codex": CODEX}.get(kind)


def version_command(command: list[str]) -> list[str]:
    """Returns the command that prints the program's version, without any subcommand in the harness's command."""
    return [*(word for word in command if word not in ("app-server", "acp")), "--version"]


def read(output: str) -> Version | None:
    """Returns the version in a program's output, or None. The 0.0.0 of a build from source counts as none."""
    found = VERSION_LINE.findall(output)
    version = tuple(map(int, found[-1])) if found else None
    return version if version and any(version) else None


def format_version(version: Version) -> str:
    return ".".join(map(str, version))
