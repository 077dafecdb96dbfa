"""The result of a preflight, and of each of its gates. A gate is one test, which passes, warns or fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from loops.errors import Invalid, MachineFault, Refused, UserError


@dataclass(frozen=True)
class Gate:
    name: str
    status: Literal["passed", "warning", "failed"]
    # What the gate found. For a failure, it also says how to mend it.
    detail: str
    # Whether a failure keeps a goal from being made. False if a goal can wait the failure out, or is not affected by
    # it.
    blocks: bool = True
    # For a failure that goals do not wait for: a sentence that says what does not work meanwhile.
    consequence: str = ""

    @property
    def makes_goals_wait(self) -> bool:
        """Whether a goal that is dispatched now would wait for what this gate found."""
        if self.name == "pause":
            return True
        return self.status == "failed" and not (self.blocks or self.consequence)


@dataclass(frozen=True)
class PreflightReport:
    gates: list[Gate] = field(default_factory=list)
    # The branch, tag or commit that a goal would start from.
    base: str = ""
    base_is_default: bool = False

    @property
    def ready(self) -> bool:
        return all(gate.status != "failed" for gate in self.gates)

    @property
    def obstacles(self) -> list[Gate]:
        """The failed gates that keep a goal from being made."""
        return [gate for gate in self.gates if gate.status == "failed" and gate.blocks]

    @property
    def why_not(self) -> str:
        return " ".join(f"{gate.name}: {gate.detail}" for gate in self.obstacles)

    def redacted(self, redact: Callable[[str], str]) -> "PreflightReport":
        return replace(self, gates=[replace(gate, detail=redact(gate.detail)) for gate in self.gates])

    def require_clear(self, *, base_was_given: bool) -> None:
        """Raises if there are obstacles: Invalid if the first is a base that the caller gave, and otherwise Refused."""
        if self.obstacles:
            is_bad_input = base_was_given and self.obstacles[0].name == "base"
            lines = (f"Preflight failed at {gate.name}: {gate.detail}" for gate in self.obstacles)
            raise (Invalid if is_bad_input else Refused)("\n".join(lines))


def attempt(name: str, gate: Callable[[], Gate]) -> Gate:
    """Runs a gate, which fails on a `UserError`. A machine fault, such as a damaged mirror, is retried once."""
    try:
        with suppress(MachineFault):
            return gate()
        return gate()
    except UserError as problem:
        return Gate(name, "failed", str(problem))
