"""Ways of working that lead an agent through stages. Each gets a folder, and loads no Django."""

from loops.definitions.schema import Definition
from loops.procedures.interface import Procedure
from loops.procedures.openspec import OpenSpec

# `repair` has no stages: the checks and the brief are all that leads the agent.
PROCEDURES: dict[str, Procedure] = {"openspec": OpenSpec()}


def of(definition: Definition) -> Procedure | None:
    return PROCEDURES.get(definition.procedure)
