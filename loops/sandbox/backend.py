"""Which sandbox applies to a loop on this host."""

from dataclasses import dataclass, field

from harnesses.protocol.job import NO_SANDBOX, BackendChoice
from harnesses.sandbox.registry import find_sandbox
from loops.definitions.schema import Definition
from loops.errors import Refused

UNCONFINED = "Agents and checks can reach whatever Looptower's user can."


@dataclass(frozen=True)
class Isolation:
    """The sandbox that a loop gets on this host."""

    # The name of the back end, as a receipt records it.
    kind: str
    # A sentence for the operator on what applies and why.
    note: str
    backend: BackendChoice = field(default_factory=BackendChoice)


def here(definition: Definition) -> Isolation:
    """Returns the sandbox that the loop gets on this host. Raises Refused if it requires one that cannot start."""
    if definition.sandbox == "none":
        return Isolation(NO_SANDBOX, f"The loop has `sandbox: none`. {UNCONFINED}")
    probe = find_sandbox()
    if probe.works:
        name = probe.choice.name
        return Isolation(name, f"Agents, setup, services and checks run in {name}.", probe.choice)
    if definition.sandbox == "required":
        raise Refused(f"The loop has `sandbox: required`, and {probe.problem}. {probe.remedy}")
    return Isolation(NO_SANDBOX, f"There is no sandbox, as {probe.problem}. {UNCONFINED}")
