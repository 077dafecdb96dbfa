import pytest

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.registry import SANDBOXES
from tests.support import needs


def pytest_itemcollected(item):
    """A test is slow on every back end but this system's own, whichever fixture gives it the back end."""
    given = item.callspec.params.values() if hasattr(item, "callspec") else []
    if any(isinstance(value, str) and value == backend.name for value in given for backend in SANDBOXES[1:]):
        item.add_marker("slow")


@pytest.fixture(params=[backend.name for backend in SANDBOXES])
def boxed(request, tmp_path):
    """A spec with each back end that confines a run, so that a new back end gets every test in this folder."""
    return SandboxSpec(str(tmp_path / "private"), backend=needs.sandbox_backend(request.param))
