from concurrent.futures import ThreadPoolExecutor

import pytest

from loops.git.checkouts import remove_tree
from loops.git.errors import UnknownBase
from loops.git.mirror.mirror import Mirror
from loops.git.push import push_branch
from tests.support.repos import commit, git, make_repo, write


@pytest.fixture
def source(tmp_path):
    return make_repo(tmp_path / "source", {"a": "1", "docs/g*.md": "guide"})


@pytest.fixture
def mirror(tmp_path, source):
    return Mirror(tmp_path / "mirrors", str(source))


def test_branches_tags_and_commit_ids_are_pinned(source, mirror):
    first, second, third, last = (commit(source, {"a": text}) for text in "wxyz")
    git(source, "tag", "-a", "-m", "One", "v1", first)
    git(source, "tag", "main", first)
    assert [mirror.pin(ref) for ref in ("v1", second, third[:8].upper(), "main")] == [first, second, third, last]
    assert mirror.tree(first) == git(source, "rev-parse", f"{first}^{{tree}}")


def test_what_is_not_a_commit_is_an_unknown_base(source, mirror):
    git(source, "tag", "blob", git(source, "rev-parse", "HEAD:a"))
    for ref in ("1234567", "1" * 40, "blob", "main~1"):
        with pytest.raises(UnknownBase):
            mirror.pin(ref)


def test_work_still_opens_after_its_base_is_rewritten_and_pruned(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": "2"})
    made = project.capture()
    git(project.repository, "commit", "-q", "--amend", "-m", "Rewritten")
    assert project.mirror.pin("main") != project.base.commit
    git(project.mirror.path, "gc", "-q", "--prune=now")
    remove_tree(project.repository)
    assert (project.open(made) / "a").read_text() == "2"
    assert git(project.checkout, "log", "--format=%s") == "Start"


def test_ensure_fetches_only_what_is_missing(source, mirror):
    older = git(source, "rev-parse", "HEAD")
    newer = commit(source, {"a": "2"})
    mirror.ensure(newer)
    remove_tree(source)
    mirror.ensure(older)
    assert mirror.has(older)
    assert mirror.has(newer)


def test_files_are_read_as_committed(mirror):
    base = mirror.pin("main")
    assert mirror.read_file(base, "./docs/g*.md") == b"guide"
    for path in ("docs", "docs/", "docs/*", "missing", "../a", "/a", "", "a/b", ":(top)a"):
        assert mirror.read_file(base, path) is None


def test_many_users_can_share_a_new_mirror(source, mirror):
    commits = [commit(source, {"a": str(number)}) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda ref: Mirror(mirror.root, str(source)).pin(ref), commits)) == commits
    git(mirror.path, "fsck", "--strict")


def test_locks_left_by_a_killed_fetch_do_no_harm(source, mirror):
    mirror.pin("main")
    newer = commit(source, {"a": "2"})
    write(mirror.path, {"refs/incoming/base.lock": "", f"refs/pins/{newer}.lock": "", "shallow.lock": ""})
    assert mirror.pin("main") == newer


def test_artifacts_never_enter_the_mirror(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": "2"})
    made = project.capture()
    project.open(made)
    push_branch(project.mirror, made.work, "done")
    commit(project.repository, {"b": "3"})
    project.mirror.pin("main")
    objects = git(project.mirror.path, "cat-file", "--batch-all-objects", "--batch-check")
    assert project.base.commit in objects
    assert made.work.commit not in objects
    assert made.tree not in objects
