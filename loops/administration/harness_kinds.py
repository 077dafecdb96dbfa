"""The kinds of harness that an admin can add, each with its title, its form's fields and its known programs."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from harnesses.adapters import ADAPTERS
from harnesses.adapters.acp import known_agents
from harnesses.models import Harness
from loops.errors import Invalid

_LOCAL_FIELDS = ("command", "model", "secrets", "env", "writable", "hosts", "capacity", "billing")


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    purpose: str
    # The programs of this kind that are known by name. The first that is on PATH is proposed.
    programs: tuple[str, ...] = ()
    fields: tuple[str, ...] = _LOCAL_FIELDS
    command_hint: str = ""
    model_hint: str = "Leave empty for the program's default model."
    secrets_hint: str = ""

    @property
    def default_command(self) -> str:
        return " ".join(ADAPTERS[self.name].default_command)

    @property
    def key_variable(self) -> str:
        """The variable in which its program expects an API key, if that is known."""
        return next(iter(ADAPTERS[self.name].credentials), "")

    def proposal(self, found_programs: list[str]) -> tuple[str, dict[str, Any]]:
        """Returns an unused name and the settings for a new harness. They need no edit if its program was found."""
        program = next((each for each in self.programs if each in found_programs), "")
        values: dict[str, Any] = {"kind": self.name}
        if program and not self.default_command:
            values["command"] = [program]
        stem = program or {"claude-code": "claude", "codex": "codex", "uhp": "server"}.get(self.name, "agent")
        taken = set(Harness.objects.values_list("name", flat=True))
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(name for name in names if name not in taken), values


_OWN_LOGIN = "It needs no key if the program is logged in as the user who runs Looptower."
KINDS = {
    kind.name: kind
    for kind in (
        Kind(
            "claude-code",
            "Claude Code",
            "Anthropic's agent, with its own login or an API key.",
            programs=("claude",),
            command_hint="Leave empty to run `claude` from PATH.",
            secrets_hint=f"{_OWN_LOGIN} A subscription's token goes in `CLAUDE_CODE_OAUTH_TOKEN`.",
        ),
        Kind(
            "codex",
            "Codex",
            "OpenAI's agent, with its own login or an API key.",
            programs=("codex",),
            command_hint="Leave empty to run `codex` from PATH.",
            secrets_hint=_OWN_LOGIN,
        ),
        Kind(
            "acp",
            "ACP agent",
            "OpenCode, Gemini CLI, Qwen Code, or any other program that speaks the Agent Client Protocol.",
            programs=tuple(known_agents.KNOWN),
            command_hint=(
                "For `opencode`, `gemini`, `qwen` and `hermes`, the name is enough. Other agents need a command."
            ),
            model_hint="Leave empty for the program's default model. OpenCode takes `PROVIDER/MODEL`.",
            secrets_hint=_OWN_LOGIN,
        ),
        Kind(
            "uhp",
            "UHP server",
            "An agent on another machine. The repository is sent there, and the change is verified here.",
            fields=("url", "secret", "harness_id", "model", "capacity", "billing"),
            model_hint="Leave empty for the server's default model.",
        ),
        Kind(
            "command",
            "Command",
            "Any program that reads a prompt on stdin and edits the checkout.",
            command_hint="It runs in the goal's checkout, with the prompt on stdin and in `$LOOPTOWER_PROMPT_FILE`.",
            model_hint="Only used to estimate the cost of the tokens that it reports.",
            secrets_hint="Each variable gets the value of a stored secret.",
        ),
    )
}


def find(name: str) -> Kind:
    if name not in KINDS:
        raise Invalid(f"The kind must be one of: {', '.join(KINDS)}.")
    return KINDS[name]
