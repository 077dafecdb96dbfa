"""Ways of working that lead an agent through stages. Each gets a folder, and loads no Django."""

from loops.definitions.schema import Definition
from loops.procedures.interface import Procedure
from loops.procedures.openspec import OpenSpec

# `repair` has no stages: the checks and the brief are all that leads the agent.
PROCEDURES: dict[str, Procedure] = {"openspec": OpenSpec()}


def procedure_for(definition: Definition) -> Procedure | None:
    return PROCEDURES.get(definition.procedure)


def own_paths(definition: Definition) -> list[str]:
    """Gitignore patterns for the files that the loop's procedure needs in each artifact."""
    return [f"/{procedure.folder}/**"] if (procedure := procedure_for(definition)) else []
