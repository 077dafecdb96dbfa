"""Which sandbox applies to a loop on this host."""

from dataclasses import dataclass, field

from django.conf import settings

from harnesses.protocol.job import NO_SANDBOX, BackendChoice
from harnesses.sandbox.registry import find_sandbox
from loops.definitions.schema import Definition
from loops.errors import NoSandbox
from loops.installation import heartbeats
from loops.models import Heartbeat, Loop, LoopRevision

UNCONFINED = "Agents and checks can reach whatever Looptower's user can."
OPT_OUT = "To run a loop with no sandbox, put `sandbox: none` in its LOOP.md."


@dataclass(frozen=True)
class Isolation:
    """The sandbox that a loop gets on this host."""

    # The name of the back end, as a receipt records it.
    kind: str
    # A sentence for the operator on what applies and why.
    note: str
    backend: BackendChoice = field(default_factory=BackendChoice)


def working_backend() -> BackendChoice:
    """Returns this host's sandbox. Raises NoSandbox, which says how to mend the host, if none works."""
    probe = find_sandbox()
    if not probe.works:
        raise NoSandbox(f"No run can start without a sandbox, and {probe.problem}. {probe.remedy} {OPT_OUT}")
    return probe.choice


def here(definition: Definition) -> Isolation:
    """Returns the sandbox that the loop gets on this host. Raises NoSandbox if it needs one and none works."""
    if definition.sandbox == "none":
        return Isolation(NO_SANDBOX, f"The loop has `sandbox: none`. {UNCONFINED}")
    choice = working_backend()
    return Isolation(choice.name, f"Agents, setup, services and checks run in {choice.name}.", choice)


def backend_for(revision: LoopRevision) -> BackendChoice:
    """Returns the back end for a run under this revision. Raises NoSandbox if it needs one and none works.

    An iteration keeps its revision. If it waits for a sandbox, `sandbox: none` in the loop's latest lets it go on.
    """
    try:
        return here(revision.definition).backend
    except NoSandbox:
        if revision.pk and Loop.objects.get(pk=revision.loop_id).revision.definition.sandbox == "none":
            return BackendChoice()
        raise


def why_no_run(definition: Definition) -> str:
    """Says why no run of the loop can start on this host, and how to mend that. Returns "" if one can."""
    try:
        here(definition)
    except NoSandbox as refusal:
        return str(refusal)
    return ""


def expected(definition: Definition) -> Isolation:
    """Returns the sandbox to tell the operator of. Its kind is `refused` if none works.

    The kind is `on_workers` if only other hosts have workers, as with Compose, since this host's then says nothing.
    """
    hosts = {beat.host for beat in heartbeats.alive() if beat.role != Heartbeat.Role.TICK}
    if definition.sandbox != "none" and hosts and settings.HOST not in hosts:
        return Isolation("on_workers", "Runs start only on a worker whose sandbox works. The preflight asks one.")
    try:
        return here(definition)
    except NoSandbox as refusal:
        return Isolation("refused", str(refusal))
