"""The table of sandbox back ends. A new back end is added to `SANDBOXES`."""

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.bubblewrap import Bubblewrap
from harnesses.sandbox.interface import Backend, Probe
from harnesses.sandbox.unconfined import Unconfined

# The back ends that confine a run. A host uses the first that works on it.
SANDBOXES: tuple[Backend, ...] = (Bubblewrap(),)
# Every back end, by the name that a spec and a receipt give.
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (*SANDBOXES, Unconfined())}


def backend_of(spec: SandboxSpec) -> Backend:
    return BACKENDS[spec.backend.name]


def find_sandbox() -> Probe:
    """Returns the probe of the first sandbox that works on this host.

    If none works, it returns the probe of the first that is installed, or else of the first in the table.
    """
    failed = []
    for backend in SANDBOXES:
        probe = backend.probe()
        if probe.works:
            return probe
        failed.append(probe)
    return next((probe for probe in failed if probe.installed), failed[0])
