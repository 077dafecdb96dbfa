import pytest

from loops.git.errors import GitError, NotFastForward
from loops.git.push import push_branch
from tests.support.repos import commit, git, write


@pytest.fixture
def project(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": "2"})
    project.work = project.capture().work
    return project


def test_exactly_the_commit_is_pushed_and_the_working_tree_is_untouched(project):
    source = project.repository
    write(source, {"a": "the operator's edit"})
    index = (source / ".git/index").read_bytes()
    for _ in range(2):
        push_branch(project.mirror, project.work, "looptower/one")
        assert git(source, "rev-parse", "looptower/one", "HEAD").split() == [project.work.commit, project.base.commit]
    assert (source / ".git/index").read_bytes() == index
    assert (source / "a").read_text() == "the operator's edit"


def test_later_work_fast_forwards_the_branch(project):
    push_branch(project.mirror, project.work, "done")
    write(project.checkout, {"a": "3"})
    later = project.capture(project.work).work
    push_branch(project.mirror, later, "done")
    assert git(project.repository, "rev-parse", "done") == later.commit
    with pytest.raises(NotFastForward):
        push_branch(project.mirror, project.work, "done")


def test_a_branch_with_other_commits_is_never_forced(project):
    theirs = commit(project.repository, {"b": "1"})
    git(project.repository, "branch", "done")
    with pytest.raises(NotFastForward, match="never forces"):
        push_branch(project.mirror, project.work, "done")
    assert git(project.repository, "rev-parse", "done") == theirs


@pytest.mark.parametrize("setting", ["ignore", "updateInstead"])
def test_a_checked_out_branch_is_never_moved(project, setting):
    source = project.repository
    git(source, "config", "receive.denyCurrentBranch", setting)
    git(source, "worktree", "add", "-q", "../linked")
    git(source, "symbolic-ref", "refs/heads/alias", "refs/heads/main")
    for branch, cause in {
        "main": "checked out in .*source",
        "linked": "checked out in .*linked",
        "alias": "main",
    }.items():
        with pytest.raises(GitError, match=cause):
            push_branch(project.mirror, project.work, branch)
        assert git(source, "rev-parse", branch) == project.base.commit
    assert (source / "a").read_text() == "1"


def test_a_checked_out_branch_is_safe_behind_a_url_that_the_operator_rewrites(project, start, operator_config):
    git(project.repository, "config", "receive.denyCurrentBranch", "updateInstead")
    operator_config.write_text(f'[url "{project.repository}"]\ninsteadOf = short:app\n')
    with pytest.raises(GitError, match="checked out"):
        push_branch(start("short:app").mirror, project.work, "main")
    assert (project.repository / "a").read_text() == "1"


def test_the_default_branch_of_a_bare_repository_can_be_moved(project, start, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(project.repository), "bare.git")
    push_branch(start((tmp_path / "bare.git").as_uri()).mirror, project.work, "main")
    assert git(tmp_path / "bare.git", "rev-parse", "main") == project.work.commit


def test_a_refusal_by_the_repository_is_passed_on(project):
    write(project.repository, {".git/hooks/pre-receive": "#!/bin/sh\necho frozen until Monday\nexit 1\n"})
    (project.repository / ".git/hooks/pre-receive").chmod(0o755)
    with pytest.raises(GitError, match="frozen until Monday"):
        push_branch(project.mirror, project.work, "done")


def test_a_name_that_clashes_with_a_branch_is_explained(project):
    with pytest.raises(GitError, match="beside the branch 'main'"):
        push_branch(project.mirror, project.work, "main/one")
