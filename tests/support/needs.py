"""Tests that need more than Python and git skip without it, except in CI, where they fail."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from harnesses.sandbox.registry import BACKENDS, SANDBOXES, examine

ROOT = Path(__file__).resolve().parents[2]
# Where `.ci/run` installs the programs that come from npm.
TOOLS = ROOT / ".cache" / "tools" / "node_modules" / ".bin"


def missing(reason):
    """Skips the test. With CI=true, tests/conftest.py turns every skip into a failure."""
    pytest.skip(reason)


def program(name):
    """The program's path."""
    return shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}") or missing(f"needs {name} on PATH")


def sandbox_backend(name):
    """The choice of this back end, for a `SandboxSpec`."""
    backend = BACKENDS[name]
    with mock.patch.dict(os.environ, PATH=f"{os.environ['PATH']}{os.pathsep}{TOOLS}"):
        probe = examine(backend) if backend in SANDBOXES else backend.probe()
    return probe.choice if probe.works else missing(f"needs a sandbox, and {probe.problem}")


def downloads():
    """For tests that fetch packages, which are slow and need the network."""
    if "true" not in (os.environ.get("CI"), os.environ.get("TEST_DOWNLOADS")):
        pytest.skip("downloads packages: set TEST_DOWNLOADS=true")
