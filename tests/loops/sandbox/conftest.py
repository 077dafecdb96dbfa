import pytest

from tests.support import needs
from tests.support.repos import write


@pytest.fixture
def bubblewrap():
    return needs.sandbox_backend("bubblewrap")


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
