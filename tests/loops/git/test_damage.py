"""A damaged mirror is repaired, and a partial clone can be a repository."""

import os
import shlex
from contextlib import suppress

import pytest

from loops.errors import UserError
from loops.git.checkouts import clean_checkout
from loops.git.commits import CommitBundle
from loops.git.errors import Unreachable
from loops.git.mirror.mirror import Mirror
from loops.git.remove_tree import remove_tree
from tests.support import damage
from tests.support.repos import commit, git, make_repo, write


@pytest.fixture
def source(tmp_path):
    source = make_repo(tmp_path / "source", {"a": "1"})
    git(source, "tag", "-a", "-m", "One", "v1")
    commit(source, {"b": "2"})
    return source


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("where", ["*.git", "*"])
@pytest.mark.parametrize("harm", [damage.empty, damage.scramble, damage.delete])
def test_work_in_progress_survives_damaged_objects(start, source, harm, where, packed):
    project = start(source)
    if packed:
        git(project.mirror.path, "gc", "-q")
        project.mirror.ensure(project.base.commit)
    write(project.checkout, {"a": "edited"})
    damage.to_objects(project.mirror.root, harm, where)
    opened = project.open(project.capture())
    assert (opened / "a").read_text() == "edited"
    for checkout in (opened, project.checkout):
        assert git(checkout, "describe").startswith("v1-")
        git(checkout, "fsck")
    git(project.mirror.path, "fsck")


def test_damage_that_changes_no_size_or_time_is_repaired_by_the_next_try(start, source):
    project = start(source)
    write(project.checkout, {"a": "edited"})
    damage.to_objects(project.mirror.root, damage.rot, "*.git")
    with pytest.raises(UserError, match="is fetched again at the next try"):
        project.capture()
    assert project.changes() == {"a": "modified"}


def test_a_history_is_not_rebuilt_from_a_damaged_pack_that_it_shared(start, source):
    project = start(source)
    later = commit(source, {"c": "3"})
    clean_checkout(project.folder / "later", project.mirror, CommitBundle(later, later))
    damage.to_objects(project.mirror.root, damage.rot, f"*.histories/{project.base.commit}")
    with pytest.raises(UserError, match="is fetched again at the next try"):
        clean_checkout(project.folder / "later", project.mirror, CommitBundle(later, later))
    git(clean_checkout(project.folder / "later", project.mirror, CommitBundle(later, later)), "fsck")


@pytest.mark.parametrize("name", ["HEAD", "config", "refs/pins/*", "refs/tags/v1", "."])
def test_the_mirrors_other_files_can_be_lost_too(start, source, name):
    project = start(source)
    if name == ".":
        remove_tree(project.mirror.root)
    else:
        damage.empty(next(project.mirror.path.glob(name)))
    # A broken ref shows only when git reads it, and is repaired at the next try.
    with suppress(UserError):
        project.open(project.capture())
    assert git(project.open(project.capture()), "describe").startswith("v1-")


@pytest.mark.parametrize("packed", [False, True])
def test_a_whole_base_that_the_repository_has_lost_stays_pinned(tmp_path, packed):
    source = make_repo(tmp_path / "source", {"a": "only in the old base"})
    mirror = Mirror(tmp_path / "mirrors", str(source))
    old = mirror.pin("main")
    remove_tree(source)
    make_repo(source, {"large": os.urandom(100_000)})
    new, blob = mirror.pin("main"), git(source, "rev-parse", "HEAD:large")
    if packed:
        git(mirror.path, "gc", "-q")
        # The middle of the pack is within the large file.
        damage.scramble(next(mirror.path.glob("objects/pack/*.pack")))
    else:
        damage.delete(mirror.path / "objects" / blob[:2] / blob[2:])
    assert (clean_checkout(tmp_path / "new", mirror, CommitBundle(new, new)) / "large").stat().st_size == 100_000
    assert (
        clean_checkout(tmp_path / "old", mirror, CommitBundle(old, old)) / "a"
    ).read_text() == "only in the old base"


def test_a_base_is_saved_from_its_own_history_when_the_repository_is_gone(start):
    project = start({"a": "1"})
    remove_tree(project.repository)
    damage.to_objects(project.mirror.root, damage.empty, "*.git")
    write(project.checkout, {"a": "2"})
    assert project.changes() == {"a": "modified"}


def test_a_missing_blob_is_an_error(start):
    store = start({"a": "1"}).mirror.store
    with pytest.raises(UserError, match=f"the object {'1' * 40} is missing"):
        list(store.blobs(["1" * 40]))


def partial_clone(source, kind):
    commit(source, {"a": "a second version"})
    git(source, "config", "uploadpack.allowFilter", "true")
    git(source.parent, "clone", "-q", f"--filter={kind}", source.as_uri(), "partial")
    commit(source, {"a": "not yet pulled"})
    commit(source.parent / "partial", {"a": "a second version, not yet pushed"})
    return source.parent / "partial"


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_gives_a_checkout_with_its_whole_history(start, source, kind):
    checkout = start(partial_clone(source, kind)).checkout
    assert (checkout / "a").read_text() == "a second version, not yet pushed"
    assert git(checkout, "show", "v1:a") == "1"
    assert git(source, "rev-parse", "HEAD") not in git(checkout, "cat-file", "--batch-all-objects", "--batch-check")


def test_a_partial_clone_whose_remote_is_away_is_named_with_a_mend_that_works(start, source, tmp_path):
    clone = partial_clone(source, "blob:none")
    source.rename(tmp_path / "away")
    with pytest.raises(Unreachable, match="is a partial clone") as raised:
        start(clone)
    (tmp_path / "away").rename(source)
    git(tmp_path, *shlex.split(str(raised.value).split("`")[1])[1:])
    remove_tree(source)
    assert git(start(clone).checkout, "show", "v1:a") == "1"
