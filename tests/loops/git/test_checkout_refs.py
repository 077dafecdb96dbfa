"""A checkout has its base's tags and names, and nothing that came later."""

import pytest

from loops.git import checkouts
from loops.git.checkouts import clean_checkout
from loops.git.commits import CommitBundle
from loops.git.mirror.mirror import Mirror
from loops.git.remove_tree import remove_tree
from tests.support.repos import commit, git, make_repo, write


@pytest.fixture
def source(tmp_path):
    return make_repo(tmp_path / "source", {"a": "1"})


@pytest.fixture
def check_out(tmp_path, source):
    def check_out(ref, name="checkout"):
        mirror = Mirror(tmp_path / "mirrors", str(source))
        mirror.base_ref = ref
        base = mirror.pin(ref)
        return clean_checkout(tmp_path / name, mirror, CommitBundle(base, base))

    return check_out


def objects_in(checkout):
    return set(git(checkout, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def reached_by(source, *revisions):
    return set(git(source, "rev-list", "--objects", "--no-object-names", *revisions).split())


def test_it_has_the_tags_that_the_base_reaches(source, check_out):
    git(source, "tag", "-a", "-m", "One", "v1.0")
    git(source, "tag", "-a", "-m", "A tag of a tag", "outer", "v1.0")
    git(source, "tag", "blob", "HEAD:a")
    commit(source, {"a": "2"})
    git(source, "tag", "nightly/1")
    base = commit(source, {"a": "3"})
    commit(source, {"a": "4"})
    git(source, "tag", "-a", "-m", "Two", "v2.0")
    check_out("main", "later")
    checkout = check_out(base)
    assert git(checkout, "tag").split() == ["nightly/1", "outer", "v1.0"]
    assert git(checkout, "describe", "--match=v*") == f"v1.0-2-g{base[:7]}"
    assert git(checkout, "describe", "--tags") == f"nightly/1-1-g{base[:7]}"
    assert objects_in(checkout) == reached_by(source, base, "outer")
    assert git(checkout, "fsck", "--lost-found") == ""


def test_tags_follow_the_repository_after_the_base_was_pinned(source, check_out):
    git(source, "tag", "moved")
    git(source, "tag", "v1/rc")
    base = commit(source, {"a": "2"})
    check_out("main")
    git(source, "tag", "-d", "v1/rc")
    git(source, "tag", "-a", "-m", "One", "v1")
    git(source, "tag", "-f", "moved")
    checkout = check_out("main")
    assert git(checkout, "describe") == "v1"
    assert git(checkout, "tag", "--points-at", base).split() == git(checkout, "tag").split() == ["moved", "v1"]


@pytest.mark.parametrize("ref", ["main", "refs/heads/main", "release/1", "work", "v1", "commit"])
def test_the_default_branch_and_the_bases_own_name_the_base(source, check_out, ref):
    git(source, "tag", "main")
    base = commit(source, {"a": "2"})
    git(source, "branch", "release/1", base)
    git(source, "branch", "work", base)
    git(source, "tag", "v1")
    if "main" not in ref:
        commit(source, {"a": "3"})
    checkout = check_out(base if ref == "commit" else ref)
    commit(checkout, {"a": "by the agent"})
    names = ["main", "origin/main", "origin/HEAD", "origin"]
    if ref in ("release/1", "work"):
        names += [ref, f"origin/{ref}"]
    assert git(checkout, "rev-parse", *names).split() == [base] * len(names)
    assert git(checkout, "diff", "--name-only", "main") == "a"


def test_main_names_the_base_when_the_repository_is_on_another_branch(source, check_out):
    git(source, "switch", "-qc", "work/feature")
    base = commit(source, {"a": "2"})
    assert git(check_out("work/feature"), "rev-parse", "main", "work/feature").split() == [base, base]


def test_no_later_base_or_other_branch_is_in_reach(source, check_out):
    first = git(source, "rev-parse", "HEAD")
    early = check_out("main", "early")
    git(source, "switch", "-qc", "other")
    commit(source, {"secret": "of another branch"})
    git(source, "switch", "-q", "main")
    second = commit(source, {"a": "2"})
    commit(source, {"a": "the answer"})
    check_out("main", "latest")
    # An abbreviated id makes the mirror fetch every branch.
    middle = check_out(second[:8], "middle")
    check_out("other", "other")
    assert objects_in(early) == reached_by(source, first)
    assert objects_in(middle) == reached_by(source, second)


def test_bases_share_the_room_that_their_common_history_takes(tmp_path, source, check_out):
    for number in range(25):
        commit(source, {"a": str(number)})
        checkout = check_out("main")
    assert objects_in(checkout) == reached_by(source, "main")
    packs = [*(tmp_path / "mirrors").glob("*.histories/*/objects/pack/*.pack")]
    assert len({pack.stat().st_ino for pack in packs}) == 25
    assert max(len([*pack.parent.glob("*.pack")]) for pack in packs) == 20


def test_a_shallow_repository_that_was_deepened_gives_whole_checkouts(tmp_path, source):
    git(source, "tag", "old")
    for text in "234":
        commit(source, {"a": text})
    git(tmp_path, "clone", "-q", "--depth=1", source.as_uri(), "shallow")
    mirror = Mirror(tmp_path / "mirrors", str(tmp_path / "shallow"))
    for name in ("before", "after"):
        base = mirror.pin("main")
        checkout = clean_checkout(tmp_path / name, mirror, CommitBundle(base, base))
        assert git(checkout, "fsck") == ""
        git(tmp_path / "shallow", "fetch", "-q", "--deepen=5", "--tags")
        commit(tmp_path / "shallow", {"a": name})


def test_a_new_git_directory_keeps_the_files_and_is_not_written_through_a_link(start, source, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.txt": "1"})
    for name in ("kept", "replaced"):
        git(source, "-c", "protocol.file.allow=always", "submodule", "add", str(library), name)
    commit(source, {})
    project = start(source)
    write(project.checkout, {"a": "edited"})
    remove_tree(project.checkout / "replaced")
    (project.checkout / "replaced").symlink_to(library)
    remove_tree(project.checkout / "kept/.git")
    checkouts.replace_git(project.checkout, project.mirror, project.base)
    assert git(project.checkout, "diff", "--name-only", "main", "--", "a", "kept") == "a"
    assert git(project.checkout / "kept", "log", "--format=%s") == "Start"
    assert git(library, "branch") == "* main"
