import os

import pytest

from harnesses.sandbox import registry
from loops.sandbox import backend
from tests.support import needs
from tests.support.repos import write


@pytest.fixture
def bubblewrap():
    return needs.sandbox_backend("bubblewrap")


@pytest.fixture
def break_sandbox(tmp_path, monkeypatch):
    """Puts a test double first on PATH, for bubblewrap on a host that forbids user namespaces. Returns its file."""

    def break_it():
        write(tmp_path, {"broken/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n"})
        (tmp_path / "broken/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/broken:{os.environ['PATH']}")
        monkeypatch.setattr(registry, "SANDBOXES", [registry.BACKENDS["bubblewrap"]])
        monkeypatch.setattr(backend, "find_sandbox", registry.find_sandbox)
        return tmp_path / "broken/bwrap"

    return break_it


@pytest.fixture(params=["required", "none"])
def mode(request):
    """The loop's `sandbox`. With `none`, a test is the control: the same probe must succeed."""
    if request.param == "required":
        request.getfixturevalue("bubblewrap")
    return request.param


@pytest.fixture
def operator(tmp_path, monkeypatch):
    """A scratch home folder for the operator, with dummy credentials."""
    home = tmp_path / "operator"
    names = (".ssh/id_ed25519", ".aws/credentials", ".git-credentials", ".codex/auth.json", "notes.txt")
    write(home, dict.fromkeys(names, "dummy\n") | {".gitconfig": "# dummy\n"})
    monkeypatch.setenv("HOME", str(home))
    return home
