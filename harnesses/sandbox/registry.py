"""The table of sandbox back ends. A new back end is added to `SANDBOXES`."""

import sys
import time
from dataclasses import replace

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox import self_test
from harnesses.sandbox.bubblewrap import Bubblewrap
from harnesses.sandbox.interface import Backend, Probe
from harnesses.sandbox.remedies import System, remedy_for
from harnesses.sandbox.srt import Srt
from harnesses.sandbox.unconfined import Unconfined

# The back ends that confine a run, with this system's own first. A host uses the first that works on it.
SANDBOXES: tuple[Backend, ...] = (Srt(), Bubblewrap()) if sys.platform == "darwin" else (Bubblewrap(), Srt())
# Every back end, by the name that a spec and a receipt give.
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (*SANDBOXES, Unconfined())}
# Seconds after which a self-test that failed is run again.
RETRY_SECONDS = 60.0

# The fault that each self-test found, or "", and when it ran on the monotonic clock. The key is the back end's choice.
_self_tests: dict[str, tuple[str, float]] = {}


def backend_of(spec: SandboxSpec) -> Backend:
    return BACKENDS[spec.backend.name]


def find_sandbox() -> Probe:
    """Returns the probe of the first sandbox that works on this host.

    If none works, it returns that of the system's own back end, with the remedy for this system.
    """
    failed = []
    for backend in SANDBOXES:
        probe = examine(backend)
        if probe.works:
            return probe
        failed.append(probe)
    return replace(failed[0], remedy=remedy_for(failed[0], System.of_this_host()))


def examine(backend: Backend) -> Probe:
    """Returns whether the back end can start here and passes the self-test. A pass holds until this process ends."""
    probe = backend.probe()
    if not probe.works:
        return probe
    key = repr(probe.choice)
    fault, tested_at = _self_tests.get(key, (None, 0.0))
    if fault is None or (fault and time.monotonic() - tested_at > RETRY_SECONDS):
        fault = self_test.find_fault(backend, probe.choice)
        _self_tests[key] = fault, time.monotonic()
    return Probe(problem=f"{backend.name} failed its self-test ({fault})") if fault else probe
