"""A patch from another machine, applied to a checkout."""

import base64
import zlib

import pytest

from loops.git import patches
from loops.git.checkouts import clean_checkout
from loops.git.commits import CommitBundle
from loops.git.mirror.mirror import Mirror
from tests.support.repos import git, make_repo

EDIT = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-a\n+b\n"


def new(path, text="x", mode="100644"):
    body = f"+{text}\n" + "\\ No newline at end of file\n" * (mode == "120000")
    return f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n{body}"


def delta(data):
    packed = zlib.compress(data)
    line = chr(ord("A") + len(packed) - 1) + base64.b85encode(packed, pad=True).decode()
    return f"diff --git a/a.txt b/a.txt\nGIT binary patch\ndelta {len(data)}\n{line}\n\n"


@pytest.fixture
def apply(tmp_path):
    make_repo(tmp_path / "repo", {"a.txt": "a\n", "kept.txt": "kept\n"})
    mirror = Mirror(tmp_path / "mirrors", str(tmp_path / "repo"))
    base = mirror.pin(git(tmp_path / "repo", "rev-parse", "HEAD"))
    checkout = clean_checkout(tmp_path / "checkout", mirror, CommitBundle(base, base))
    return lambda patch: patches.apply(mirror, CommitBundle(base, base), patch.encode(), checkout)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (new("../outside"), "cannot apply"),
        (new(".git/hooks/post-checkout"), "cannot apply"),
        (new("sub/.GIT/config"), "cannot apply"),
        (new("link", "..", "120000") + new("link/outside"), "cannot apply"),
        (new("inner", f"Subproject commit {'1' * 40}", "160000"), "submodule"),
        (new("kept.txt"), "cannot apply"),
        ("diff --git a/big b/big\nGIT binary patch\nliteral 9000000000\n", "exceed 200 MiB"),
        (delta(b"\x02\x80\x80\x80\x80\x40"), "exceed 200 MiB"),
    ],
)
def test_a_bad_patch_changes_nothing(apply, tmp_path, bad, why):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(patches.BadPatch, match=why):
        apply(EDIT + bad)
    assert ((tmp_path / "checkout/a.txt").read_text(), set(tmp_path.rglob("*"))) == ("a\n", before)


def test_it_writes_through_no_link_leaves_other_files_alone_and_can_be_repeated(apply, tmp_path):
    checkout = tmp_path / "checkout"
    (checkout / "cache").symlink_to(tmp_path)
    (checkout / "kept.txt").write_text("changed by setup\n")
    for _ in range(2):
        apply(EDIT + new("cache/outside"))
    assert [(checkout / name).read_text() for name in ("a.txt", "kept.txt")] == ["b\n", "changed by setup\n"]
    assert not (tmp_path / "outside").exists()
