import os

import pytest

from loops.git.checkouts import remove_tree
from loops.git.errors import GitError
from tests.support.repos import git, make_repo, write


def test_a_checkout_is_isolated_and_an_agent_can_commit_in_it(start):
    project = start({"a": "1"})
    refs = git(project.mirror.path, "for-each-ref")
    assert git(project.checkout, "status", "--porcelain") == git(project.checkout, "remote") == ""
    assert git(project.checkout, "branch", "--show-current") == "work"
    assert git(project.checkout, "config", "--local", "user.email") == "looptower@localhost"
    assert git(project.checkout, "count-objects").startswith("0 objects")
    write(project.checkout, {"a": "2"})
    git(project.checkout, "commit", "-qam", "By the agent")
    assert git(project.mirror.path, "for-each-ref") == refs
    assert git(project.open(project.capture()), "log", "--format=%s by %an") == "Work by Looptower\nStart by Test"


def test_holds_follows_the_life_of_the_checkout(start):
    project = start({"a": "1"})
    workspace = project.workspace
    assert workspace.holds() == project.base.commit
    write(project.checkout, {"a": "2"})
    work = project.capture().work
    assert workspace.holds() == work.commit
    with pytest.raises(ZeroDivisionError):
        workspace.create(project.base, work, lambda: 1 / 0)
    assert workspace.holds() is None
    workspace.create(project.base, work)
    assert workspace.holds() == work.commit
    workspace.remove()
    workspace.remove()
    assert workspace.holds() is None
    assert not workspace.folder.exists()
    with pytest.raises(GitError, match="missing"):
        project.capture()


def test_earlier_work_comes_back_as_uncommitted_changes(start):
    project = start({"a": "1\n", "b": "1\n", "c": "1\n"})
    write(project.checkout, {"a": "2\n", "b": None, "new/d": "3\n", ".gitattributes": "c eol=crlf\n"})
    made = project.capture()
    write(project.checkout, {"stray": "1"})
    project.workspace.create(project.base, made.work)
    assert git(project.checkout, "rev-parse", "HEAD") == project.base.commit
    assert {"a", "b"} <= set(git(project.checkout, "diff", "--name-only").split())
    os.utime(project.checkout / "c", (1, 1))
    assert project.capture().work.commit == made.work.commit


def test_work_goes_on_top_of_what_was_published_and_is_compared_with_the_base(start):
    project = start({"a": "1"})
    write(project.checkout, {"b": "2"})
    published = project.capture().work
    assert project.capture(published).work == published
    write(project.checkout, {"c": "3"})
    made = project.capture(published)
    assert [change.path for change in made.files] == ["b", "c"]
    assert made.parent == git(project.open(made), "rev-parse", "HEAD^") == published.commit
    write(project.checkout, {"b": None})
    assert project.changes(parent=published) == {"c": "added"}


def test_what_setup_did_is_left_out_until_the_agent_changes_it(start):
    def setup(checkout):
        write(checkout, {".venv/lib/x.py": "1", ".npmrc": "setup", "lock": "setup", "gone": None})

    project = start({"a": "1", "lock": "base", "gone": "1"}, setup)
    write(project.checkout, {".venv/lib/y.py": "2", "lock": "setup"})
    made = project.capture()
    assert (made.work, made.left_out) == (project.base, [".npmrc", "gone", "lock"])
    write(project.checkout, {".npmrc": "agent", "lock": "agent"})
    assert project.changes() == {".npmrc": "added", "lock": "modified"}
    write(project.checkout, {".npmrc": "setup", "lock": "setup"})
    assert project.changes() == {}


def test_a_checkout_replaced_by_a_symlink_is_neither_read_nor_emptied(start, tmp_path):
    project = start({"a": "1"})
    write(tmp_path, {"outside/private": "1"})
    remove_tree(project.checkout)
    project.checkout.symlink_to(tmp_path / "outside")
    with pytest.raises(GitError, match="missing"):
        project.capture()
    project.workspace.remove()
    assert (tmp_path / "outside/private").exists()


def test_removal_copes_with_read_only_folders_and_follows_no_symlink(start, tmp_path):
    project = start({"locked/inner/a": "1"})
    write(tmp_path, {"outside/keep": "1"})
    (project.checkout / "locked/link").symlink_to(tmp_path / "outside")
    (tmp_path / "outside").chmod(0o500)
    (project.checkout / "locked/inner").chmod(0o500)
    (project.checkout / "locked").chmod(0)
    project.workspace.remove()
    assert not project.workspace.folder.exists()
    assert (tmp_path / "outside/keep").exists()
    assert (tmp_path / "outside").stat().st_mode & 0o777 == 0o500


def test_inherited_variables_and_the_operators_conversions_change_nothing(
    start, tmp_path, monkeypatch, operator_config
):
    source = make_repo(tmp_path / "source", {"a": "1\n", ".gitignore": "x", ".gitattributes": "* filter=upper\n"})
    operator_config.write_text('[core]\nautocrlf = true\n[filter "upper"]\nclean = tr a-z A-Z\nsmudge = tr 1 9\n')
    write(tmp_path, {"config/git/attributes": "* eol=crlf\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    project = start(source)
    write(project.checkout, {"new.txt": "lower\n"})
    clean = project.open(project.capture())
    assert [(clean / name).read_bytes() for name in ("a", "new.txt")] == [b"1\n", b"lower\n"]
    assert not (tmp_path / "elsewhere").exists()
