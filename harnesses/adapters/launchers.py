"""The hosts from which a launcher, such as `npx`, fetches an agent's program at the start of a run."""

from collections.abc import Mapping
from pathlib import Path

from harnesses.sandbox import package_settings

REGISTRIES = {
    **dict.fromkeys(("npx", "pnpx", "bunx"), ("registry.npmjs.org",)),
    **dict.fromkeys(("uvx", "pipx"), ("pypi.org", "files.pythonhosted.org")),
}


def hosts(command: list[str], env: Mapping[str, str]) -> list[str]:
    """Returns the launcher's registry and the operator's mirrors, or nothing if the command has no launcher."""
    registries = REGISTRIES.get(Path(command[0]).name) if command else None
    return [*registries, *package_settings.hosts(Path(env.get("HOME", "/")), env)] if registries else []
