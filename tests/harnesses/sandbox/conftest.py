import pytest

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.registry import SANDBOXES
from tests.support import needs


@pytest.fixture(params=[backend.name for backend in SANDBOXES])
def boxed(request, tmp_path):
    """A spec with each back end that confines a run, so that a new back end gets every test in this folder."""
    return SandboxSpec(str(tmp_path / "private"), backend=needs.sandbox_backend(request.param))
