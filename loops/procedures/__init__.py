"""Procedures: ways of working that lead an agent through stages. Each has a folder here, and none imports Django."""

from loops.definitions.schema import Definition
from loops.procedures.interface import Procedure
from loops.procedures.openspec import OpenSpec

# `repair` is not listed, because it has no stages: only the checks and the brief lead the agent.
PROCEDURES: dict[str, Procedure] = {"openspec": OpenSpec()}


def procedure_for(definition: Definition) -> Procedure | None:
    """Returns the loop's procedure, or None for `repair`."""
    return PROCEDURES.get(definition.procedure)


def own_paths(definition: Definition) -> list[str]:
    """Gitignore patterns for the files that the loop's procedure needs in each artifact."""
    procedure = procedure_for(definition)
    return [f"/{procedure.folder}/**"] if procedure else []
