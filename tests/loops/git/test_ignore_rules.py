"""An artifact has the files that `git status` shows the agent."""

import os
import subprocess

import pytest

from loops.git.errors import GitError
from loops.git.remove_tree import remove_tree
from tests.support.repos import commit, git, make_repo, write


def status(checkout):
    """The paths that git shows an agent who has the operator's environment."""
    command = ["git", "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"]
    records = subprocess.run(command, cwd=checkout, check=True, capture_output=True, text=True).stdout
    return {record[3:] for record in records.split("\0") if record}


@pytest.mark.parametrize(
    ("rules", "shown"),
    [
        ({".gitignore": "*.log\n"}, {"web/lib/api.sh", "lib/x"}),
        ({".gitignore": None}, {"web/lib/api.sh", "lib/x", "web/a.log"}),
        ({".gitignore": "lib/\n*.log\n!web/lib/\n"}, {"web/lib/api.sh"}),
        ({".gitignore": "/lib/\r\n*.log\r\n"}, {"web/lib/api.sh"}),
        ({"web/.gitignore": "!lib/\n!*.log\n"}, {"web/lib/api.sh", "web/a.log"}),
        ({"web/lib/.gitignore": "!api.sh\n"}, set()),
        ({".gitignore": "*\n!*/\n!*.sh\n"}, {"web/lib/api.sh"}),
    ],
)
def test_the_rules_in_the_checkout_apply(start, rules, shown):
    project = start({".gitignore": "lib/\n*.log\n"})
    write(project.checkout, {"web/lib/api.sh": "1", "lib/x": "2", "web/a.log": "3", **rules})
    assert project.changes().keys() == status(project.checkout)
    assert project.changes().keys() - rules.keys() == shown


def test_what_only_the_agents_own_rule_hides_is_named_and_tracked_files_are_kept(start):
    project = start({".gitignore": "*.log\n", "test_a.py": "1"})
    hidden = {"conftest.py": "1", "plugin/a.py": "1", "a.log": "1", "__pycache__/a.pyc": "1"}
    write(project.checkout, {".gitignore": "*\n", "test_a.py": "2", **hidden})
    made = project.capture()
    assert [change.path for change in made.files] == [".gitignore", "test_a.py"]
    assert made.left_out == ["conftest.py", "plugin/"]


def test_a_linked_ignore_file_has_no_rules(start, tmp_path):
    project = start({".gitignore": "*.log\n"})
    write(tmp_path, {"outside": "*.py\n"})
    write(project.checkout, {".gitignore": None, "a.py": "1", "a.log": "1"})
    (project.checkout / ".gitignore").symlink_to(tmp_path / "outside")
    assert project.changes().keys() == {".gitignore", "a.py", "a.log"}


@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_an_ignored_file_that_the_agent_added_by_force_is_kept(start, version):
    project = start({".gitignore": "lib/\n*.log\nnode_modules/\n", "x" * 200: "1"})
    forced = ["web/lib/api.sh", "a.log", "fixture/node_modules/a/index.js", "logs/.gitignore", "y.log"]
    write(project.checkout, dict.fromkeys([*forced, "web/lib/other", "b.log"], "*\n"))
    git(project.checkout, "add", "--force", *forced[:-1])
    git(project.checkout, "commit", "-qm", "By the agent")
    git(project.checkout, "add", "--force", "--intent-to-add", forced[-1])
    git(project.checkout, "update-index", "--index-version", version)
    made = project.capture()
    assert ({change.path for change in made.files}, made.left_out) == (set(forced), [])
    project.workspace.create(project.base, made.work)
    assert project.capture().work.commit == made.work.commit


def test_staging_everything_does_not_make_litter_into_work(start):
    project = start({"a": "1"}, lambda checkout: write(checkout, {"deps/x": "1"}))
    write(project.checkout, {"b": "1", "__pycache__/a.pyc": "1", "coverage.xml": "1"})
    git(project.checkout, "add", "--all")
    assert project.changes(leave_out=["/coverage.xml"]) == {"b": "added"}


def test_a_file_that_the_agent_untracked_and_ignores_is_deleted(start):
    project = start({"dist/app.js": "1", "kept.log": "1", "unstaged": "1"})
    write(project.checkout, {".gitignore": "dist/\n*.log\n"})
    git(project.checkout, "rm", "-rq", "--cached", "dist", "unstaged")
    assert project.changes() == {".gitignore": "added", "dist/app.js": "deleted"}


@pytest.mark.parametrize("damage", ["new repository", "split", "cut", "pipe"])
def test_an_index_that_does_not_list_everything_deletes_nothing(start, tmp_path, damage):
    source = make_repo(tmp_path / "source", {"kept.log": "1"})
    commit(source, {".gitignore": "*.log\n"})
    project = start(source)
    index = project.checkout / ".git/index"
    if damage == "new repository":
        remove_tree(project.checkout / ".git")
        git(project.checkout, "init", "-q")
        git(project.checkout, "add", "--all")
    elif damage == "split":
        git(project.checkout, "update-index", "--split-index")
    elif damage == "cut":
        index.write_bytes(index.read_bytes()[:100])
    else:
        index.unlink()
        os.mkfifo(index)
    assert project.changes() == {}


def test_earlier_work_that_the_agent_now_ignores_leaves_the_commit(start):
    project = start({"a": "1"})
    write(project.checkout, {"debug.log": "1", "b": "1"})
    project.workspace.create(project.base, project.capture().work)
    write(project.checkout, {".gitignore": "*.log\n"})
    assert project.changes().keys() == status(project.checkout) == {".gitignore", "b"}
    assert project.capture().left_out == ["debug.log"]


@pytest.mark.parametrize("rules", ["", "lib/\n!lib/\n"])
def test_lifting_a_rule_commits_the_agents_files_and_not_those_of_setup(start, rules):
    made_by_setup = {"lib/built.js": "1", "lib/deep/more.js": "1", ".env": "1"}
    project = start({".gitignore": "lib/\n.env\n"}, lambda checkout: write(checkout, made_by_setup))
    assert project.capture().left_out == []
    write(project.checkout, {".gitignore": rules, "lib/api.sh": "1"})
    made = project.capture()
    assert ([change.path for change in made.files], made.left_out) == ([".gitignore", "lib/api.sh"], [".env"])


@pytest.mark.parametrize("place", ["setting", "default", "repository's setting"])
def test_the_operators_global_ignore_file_applies(start, tmp_path, operator_config, place):
    source = make_repo(tmp_path / "source", {".aider.conf": "1"})
    write(tmp_path, {"xdg/git/ignore": ".aider*" if place == "default" else "b", "mine": ".aider*"})
    if place == "setting":
        operator_config.write_text(f"[core]\nexcludesFile = {tmp_path}/mine\n")
    elif place == "repository's setting":
        git(source, "config", "core.excludesFile", "../mine")
    project = start(source)
    write(project.checkout, {".aider.chat.md": "1", ".aider.tags/x": "1", ".aider.conf": "2", "b": "1"})
    assert project.changes().keys() == status(project.checkout) == {".aider.conf", "b"}
    assert project.capture().left_out == []


@pytest.mark.parametrize("is_worktree", [False, True])
def test_the_repositorys_exclude_file_applies_in_gits_order(start, tmp_path, is_worktree):
    source = make_repo(tmp_path / "source", {".gitignore": "!shared.md\n"})
    write(source, {".git/info/exclude": "*.md\n!b.tmp"})
    write(tmp_path, {"xdg/git/ignore": "*.tmp"})
    if is_worktree:
        git(source, "worktree", "add", "-q", "--detach", str(tmp_path / "linked"))
    project = start(tmp_path / "linked" if is_worktree else source)
    write(project.checkout, dict.fromkeys(["notes.md", "shared.md", "a.tmp", "b.tmp"], "1"))
    assert project.changes().keys() == status(project.checkout) == {"shared.md", "b.tmp"}


def test_an_ignore_file_of_the_operator_that_cannot_be_read_is_an_error(start, tmp_path):
    source = make_repo(tmp_path / "source", {"a": "1"})
    (tmp_path / "xdg/git/ignore").mkdir(parents=True)
    with pytest.raises(GitError, match=r"Cannot read the ignore file .*xdg/git/ignore"):
        start(source)
