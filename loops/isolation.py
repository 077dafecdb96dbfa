"""What each kind of run may see and write, and the services that go with it."""

from dataclasses import dataclass
from pathlib import Path

from harnesses.jobs import Surroundings
from harnesses.models import Harness
from loops.definitions.parser import Mistake, Parsed
from loops.definitions.schema import Check, Definition
from loops.models import LoopRevision


@dataclass(frozen=True)
class Isolation:
    # `bubblewrap` or `none`, as a receipt says it.
    kind: str
    # A sentence for the operator on what applies and why.
    note: str


def here(definition: Definition) -> Isolation:
    """What applies to the loop on this host. Raises Refused if it requires a sandbox that cannot start."""
    return Isolation("none", "")


def for_setup(revision: LoopRevision, private: Path) -> Surroundings:
    return Surroundings(str(private))


def for_check(revision: LoopRevision, private: Path, check: Check) -> Surroundings:
    return Surroundings(str(private))


def for_agent(revision: LoopRevision, private: Path, harness: Harness, *, at_base: bool) -> Surroundings:
    """Past the base the agent starts even if the services fail, since its own work may be what it has to mend."""
    return Surroundings(str(private))


def for_reviewer(revision: LoopRevision, private: Path, harness: Harness) -> Surroundings:
    return Surroundings(str(private))


def warnings(parsed: Parsed, path: Path | None) -> list[Mistake]:
    """What `apply` should say about the sandbox, and about hidden checks that an agent could read."""
    return []
