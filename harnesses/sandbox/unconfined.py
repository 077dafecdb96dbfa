"""The back end `none`, which confines nothing."""

from pathlib import Path

from harnesses.protocol.job import NO_SANDBOX, SandboxSpec
from harnesses.sandbox.interface import Needs, Probe, View


class Unconfined:
    """Starts a run as it is. The run can reach whatever Looptower's user can."""

    name = NO_SANDBOX
    has_own_pids = False
    dies_with_wrapper = False
    hands_out_listeners = False

    def probe(self) -> Probe:
        return Probe()

    def view(self, spec: SandboxSpec) -> View:
        return View(Path(spec.private), Path(spec.private, "tmp"))

    def wrapper(self, spec: SandboxSpec, needs: Needs) -> list[str]:
        return []
