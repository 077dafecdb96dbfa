"""Which sandbox applies to a loop on this host."""

from dataclasses import dataclass

from harnesses.sandbox import bubblewrap
from loops.definitions.schema import Definition
from loops.errors import Refused

UNCONFINED = "Agents and checks can reach whatever Looptower's user can."


@dataclass(frozen=True)
class Isolation:
    # `bubblewrap` or `none`, as a receipt records it.
    kind: str
    # A sentence for the operator on what applies and why.
    note: str
    # The command that starts the sandbox.
    command: tuple[str, ...] = ()


def here(definition: Definition) -> Isolation:
    """Returns the sandbox that the loop gets on this host. Raises Refused if it requires one that cannot start."""
    if definition.sandbox == "none":
        return Isolation("none", f"The loop has `sandbox: none`. {UNCONFINED}")
    probe = bubblewrap.probe()
    if probe.command:
        return Isolation("bubblewrap", "Agents, setup, services and checks run in bubblewrap.", probe.command)
    why = f"is installed but cannot start ({probe.failure})" if probe.installed else "is not installed"
    if definition.sandbox == "required":
        raise Refused(f"The loop has `sandbox: required`, and bubblewrap {why}.")
    return Isolation("none", f"There is no sandbox, as bubblewrap {why}. {UNCONFINED}")
