import os
import stat
import subprocess

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from loops.git.checkouts import clean_checkout
from loops.git.push import push_branch
from loops.git.remove_tree import remove_tree
from tests.support.repos import commit, git, make_repo, write

pytestmark = pytest.mark.slow

NAMES = st.sampled_from(["a", "b", "-rf", "two words", "new\nline", 'q"\\', ":(top)*", "日本", "tab\t"])
LINES = b"".join(b"line %d\n" % number for number in range(20))
CONTENTS = st.sampled_from([b"", LINES, LINES + b"more", b"crlf\r\n", b"\0\xff"]) | st.binary(max_size=20)
LEAVES = st.tuples(st.sampled_from(["file", "executable"]), CONTENTS) | st.tuples(
    st.just("symlink"), st.sampled_from([b"a", b"..", b"./missing/", b"b/a"])
)
TREES = st.dictionaries(NAMES, LEAVES | st.dictionaries(NAMES, LEAVES, min_size=1, max_size=3), max_size=5)


def lay_out(folder, tree):
    for old in folder.iterdir():
        if old.name != ".git":
            remove_tree(old)
    for name, item in tree.items():
        path = folder / name
        if isinstance(item, dict):
            path.mkdir()
            lay_out(path, item)
        elif item[0] == "symlink":
            path.symlink_to(os.fsdecode(item[1]))
        else:
            path.write_bytes(item[1])
            path.chmod(0o755 if item[0] == "executable" else 0o644)


def read_back(folder):
    tree = {}
    for path in folder.iterdir():
        if path.is_symlink():
            tree[path.name] = ("symlink", os.readlink(os.fsencode(path)))  # noqa: PTH115
        elif path.is_file():
            tree[path.name] = ("executable" if path.stat().st_mode & stat.S_IXUSR else "file", path.read_bytes())
        elif path.name != ".git":
            tree[path.name] = read_back(path)
    return tree


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(before=TREES, after=TREES)
@example(before={"a": ("file", LINES)}, after={"a": {"b": ("file", LINES)}})
@example(before={"a": {"b": ("file", LINES)}}, after={"a": ("file", LINES)})
@example(before={"a": {"b": ("file", LINES)}}, after={"a": ("symlink", b"b"), "b": {"b": ("file", LINES)}})
@example(before={"a": ("symlink", b"..")}, after={"a": {"b": ("executable", b"\0")}})
@example(before={"a": ("symlink", b"b")}, after={"a": ("file", b"b")})
def test_the_commit_and_the_patch_each_reproduce_the_files(start, tmp_path_factory, before, after):
    repository = make_repo(tmp_path_factory.mktemp("source"), {})
    lay_out(repository, before)
    commit(repository, {})
    project = start(repository)
    lay_out(project.checkout, after)

    made = project.capture()

    assert (made.refused, made.left_out) == ([], [])
    assert read_back(project.open(made)) == after
    assert bool(made.patch) == (before != after)
    patched = clean_checkout(project.folder / "patched", project.mirror, project.base)
    subprocess.run(["git", "apply", "--allow-empty", "--whitespace=nowarn"], cwd=patched, input=made.patch, check=True)
    assert read_back(patched) == after


def test_a_sha256_repository_goes_all_the_way(start, tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "--object-format=sha256", "source")
    commit(tmp_path / "source", {"a": "1", ".gitignore": "*.log"})
    assert_work_is_published(start(tmp_path / "source"))


def test_a_shallow_clone_goes_all_the_way(start, tmp_path):
    origin = make_repo(tmp_path / "origin", {"a": "0"})
    commit(origin, {"a": "1"})
    git(tmp_path, "clone", "-q", "--depth=1", origin.as_uri(), "source")
    project = start(tmp_path / "source")
    assert git(project.checkout, "log", "--format=%s") == "Change"
    assert_work_is_published(project)


def assert_work_is_published(project):
    write(project.checkout, {"a": "2"})
    made = project.capture()
    assert (project.open(made) / "a").read_text() == "2"
    push_branch(project.mirror, made.work, "done")
    assert git(project.repository, "rev-parse", "done") == made.work.commit
    git(project.repository, "fsck", "--strict")
