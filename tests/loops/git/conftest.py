import os
from datetime import UTC, datetime

import pytest

from loops.git.checkouts import clean_checkout
from loops.git.commits import CommitBundle
from loops.git.mirror.mirror import Mirror
from loops.git.workspace.workspace import Workspace
from tests.support.repos import make_repo


class Project:
    """A repository with its mirror, and a workspace made from its `main`."""

    def __init__(self, folder, repository, setup=None):
        self.folder, self.repository = folder, repository
        self.mirror = Mirror(folder / "mirrors", str(repository))
        commit = self.mirror.pin("main")
        self.base = CommitBundle(commit, commit)
        self.workspace = Workspace(folder / "goal", self.mirror)
        self.checkout = self.workspace.checkout
        self.workspace.create(self.base, set_up=setup and (lambda: setup(self.checkout)))

    def capture(self, parent=None, message="Work", **options):
        when = datetime(2026, 1, 1, tzinfo=UTC)
        return self.workspace.capture(parent or self.base, message=message, when=when, **options)

    def changes(self, **options):
        return {change.path: change.status for change in self.capture(**options).files}

    def open(self, made):
        return clean_checkout(self.folder / "clean", self.mirror, made.work)


@pytest.fixture
def start(tmp_path_factory):
    """Starts a project from files, or from a repository that the test made."""

    def start(source, setup=None):
        folder = tmp_path_factory.mktemp("project")
        return Project(folder, make_repo(folder / "source", source) if isinstance(source, dict) else source, setup)

    return start


@pytest.fixture(autouse=True)
def operator_config(tmp_path, monkeypatch):
    """The operator's git configuration, empty unless a test writes it."""
    config = tmp_path / "gitconfig"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    return config


@pytest.fixture
def unprivileged(tmp_path):
    (tmp_path / "probe").touch(mode=0)
    if os.access(tmp_path / "probe", os.R_OK):
        pytest.skip("file permissions do not bind root")
