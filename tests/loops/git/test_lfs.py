import hashlib
import shutil

import pytest

from loops.git.checkouts import remove_tree
from loops.git.errors import Unreachable
from tests.support import needs
from tests.support.repos import git, make_repo, write

CONTENT = b"large\0content"
OID = hashlib.sha256(CONTENT).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {len(CONTENT)}\n".encode()


@pytest.fixture
def source(tmp_path):
    files = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "data.bin": POINTER, "a": "1"}
    source = make_repo(tmp_path / "my source", files)
    write(source, {f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": CONTENT})
    return source


def test_content_is_filled_in_and_does_not_count_as_a_change(start, source):
    needs.program("git-lfs")
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    project = start(source)
    assert (project.checkout / "data.bin").read_bytes() == CONTENT
    assert git(project.checkout, "status", "--porcelain") == ""
    assert {path: path.read_bytes() for path in source.rglob("*") if path.is_file()} == before
    write(project.checkout, {"a": "2", "data.bin": CONTENT})
    made = project.capture()
    assert ([change.path for change in made.files], made.refused) == (["a"], [])
    assert (project.open(made) / "data.bin").read_bytes() == CONTENT
    write(project.checkout, {"data.bin": POINTER})
    assert project.capture() == made


def test_a_failed_fetch_is_an_error_and_the_next_try_has_the_content(start, source):
    needs.program("git-lfs")
    (source / ".git/lfs").rename(source / ".git/away")
    with pytest.raises(Unreachable, match="Cannot fetch the Git LFS files"):
        start(source)
    remove_tree(source / ".git/lfs")
    (source / ".git/away").rename(source / ".git/lfs")
    assert (start(source).checkout / "data.bin").read_bytes() == CONTENT


@pytest.mark.parametrize("damaged", [b"", CONTENT.upper()])
def test_damaged_content_in_the_mirror_is_fetched_again(start, source, damaged):
    needs.program("git-lfs")
    project = start(source)
    write(project.mirror.path, {f"lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": None})
    write(project.mirror.path, {f"lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": damaged})
    assert (project.open(project.capture()) / "data.bin").read_bytes() == CONTENT


def test_content_that_the_operator_excludes_stays_a_pointer(start, source, operator_config):
    operator_config.write_text("[lfs]\n\tfetchexclude = data.bin\n")
    remove_tree(source / ".git/lfs")
    project = start(source)
    assert (project.checkout / "data.bin").read_bytes() == POINTER
    write(project.checkout, {"data.bin": CONTENT})
    made = project.capture()
    assert (made.work, made.refused) == (project.base, [])


def test_without_git_lfs_pointers_stay(start, source, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("git", "rm", "git-upload-pack"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    project = start(source)
    assert (project.checkout / "data.bin").read_bytes() == POINTER
    assert project.changes() == {}


def test_edits_to_lfs_paths_are_refused_and_the_rest_is_stored(start, source):
    project = start(source)
    write(project.checkout, {"data.bin": "edited", "new.bin": "1", ".gitattributes": None})
    made = project.capture()
    assert [change.path for change in made.files] == [".gitattributes"]
    assert [(r.path, r.reason) for r in made.refused] == [(p, "it is a Git LFS path") for p in ("data.bin", "new.bin")]
