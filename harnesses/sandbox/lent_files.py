"""Puts copies of the operator's package settings and of the agent's login in a run's own folders, for one run."""

from collections.abc import Iterator
from contextlib import contextmanager

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.interface import Needs


@contextmanager
def lend(spec: SandboxSpec, needs: Needs) -> Iterator[None]:
    """Enter it before the sandbox is prepared, and leave it once the run's processes have ended."""
    yield
