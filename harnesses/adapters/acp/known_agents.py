"""Ready settings for the ACP agents that Looptower knows, found by the name of their program."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from harnesses.protocol.job import Capabilities

ANY = Capabilities(resume=True, live_usage=False, cost=False, tool_events=True, tool_gating=True, mcp_servers=True)
# In a settings file, the words of the keys that can approve a call ahead.
APPROVING = re.compile(rb"allow|accept|approv|trust|yolo|hook|\\u", re.IGNORECASE)
MAX_SETTINGS = 1024 * 1024


@dataclass(frozen=True)
class Agent:
    title: str = "The agent"
    # What makes it speak ACP, and ask. Each group is added unless the harness's command has its first word.
    arguments: tuple[tuple[str, ...], ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    # The session mode in which it asks, and its option for a model, if it takes none through the protocol.
    mode: str = ""
    model_option: str = ""
    # Its option for a further folder, if its file tools keep to the checkout.
    folder_option: str = ""
    # Below the home: the folders of its login and state, and what it obeys in them or beside them.
    writable: tuple[str, ...] = ()
    obeyed: tuple[str, ...] = ()
    # Files in a repository that it cannot be told to ignore.
    repository_settings: tuple[str, ...] = ()
    capabilities: Capabilities = ANY
    # Whether ignoring the repository's settings also makes it ignore AGENTS.md.
    needs_instructions: bool = False
    # Whether it ends its turn when a call is refused. It is then told why, and goes on.
    stops_when_refused: bool = False
    # Patterns for the model's HTTP status: in a line of stderr before it retries, and in its last words if it gives up.
    retrying: str = ""
    giving_up: str = ""

    def command(self, given: list[str], model: str, folders: Iterable[str] = ()) -> list[str]:
        groups = [*self.arguments, *([(self.model_option, model)] if self.model_option and model else [])]
        words = {word.partition("=")[0] for word in given}
        further = [f"{self.folder_option}={folder}" for folder in folders if self.folder_option]
        return [*given, *(word for group in groups if group[0] not in words for word in group), *further]

    def unsafe_settings(self, checkout: Path) -> str:
        """A file in the checkout that may keep the agent from asking."""
        for path in (path for pattern in self.repository_settings for path in checkout.glob(pattern)):
            is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_SETTINGS
            if not is_plain or APPROVING.search(path.read_bytes()):
                return str(path.relative_to(checkout))
        return ""


OPENCODE = Agent(
    "OpenCode",
    (("acp",),),
    {
        "OPENCODE_PERMISSION": json.dumps(dict.fromkeys(("*", "bash", "edit", "webfetch", "task"), "ask")),
        # A repository's opencode.json would override that.
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    },
    writable=(".local/share/opencode", ".local/state/opencode", ".config/opencode"),
    obeyed=tuple(f".config/opencode/{name}" for name in ("opencode.json", "opencode.jsonc", "plugin", "plugins")),
    capabilities=replace(ANY, live_usage=True, cost=True, skills=True),
    needs_instructions=True,
)
KNOWN = {
    "opencode": OPENCODE,
    "gemini": Agent(
        "Gemini CLI",
        (("--acp",), ("--approval-mode", "default")),
        model_option="--model",
        folder_option="--include-directories",
        writable=(".gemini",),
        obeyed=(".gemini/settings.json", ".gemini/policies", ".gemini/extensions"),
        repository_settings=(".gemini/settings.json", ".gemini/policies/*"),
        # It starts servers only in a folder that it trusts, where it would also run the repository's hooks.
        capabilities=replace(ANY, mcp_servers=False),
    ),
    "qwen": Agent(
        "Qwen Code",
        (("--acp",), ("--approval-mode", "default")),
        model_option="--model",
        folder_option="--include-directories",
        writable=(".qwen",),
        obeyed=(".qwen/settings.json", ".qwen/extensions"),
        repository_settings=(".qwen/settings.json",),
        capabilities=replace(ANY, live_usage=True),
        stops_when_refused=True,
        giving_up=r"Internal error (\d{3}) ",
    ),
    # It asks before an edit, but not before most shell commands.
    "hermes": Agent(
        "Hermes",
        (("acp",),),
        writable=(".hermes",),
        obeyed=(".hermes/config.yaml",),
        capabilities=replace(ANY, tool_gating=False),
        retrying=r"[\d :-]+\[WARNING\] \S+ API call failed \(attempt .*? summary=HTTP (\d{3})",
        giving_up=r"(?:API call failed after \d+ retries: )?HTTP (\d{3}):",
    ),
    "claude-agent-acp": Agent(mode="default", repository_settings=(".claude/settings*.json",)),
}


def agent_for(command: list[str]) -> Agent:
    """The program may come after a launcher, as in `npx @google/gemini-cli`."""
    names = (re.sub(r"(-ai|-cli|-code)?(@[^/]*|\.exe|\.js)?$", "", word).rpartition("/")[2] for word in command[:3])
    return next((KNOWN[name] for name in names if name in KNOWN), Agent())
