import errno
import os
import shutil
import sys

import pytest

from loops.git.checkouts import remove_tree
from loops.git.commits import FileChange
from loops.git.errors import GitError
from loops.git.workspace import capture
from tests.support.repos import commit, git, make_repo, write


def reasons(made):
    return {refusal.path: refusal.reason for refusal in made.refused}


def test_each_kind_of_change_is_described(start):
    moved = "".join(f"line {number}\n" for number in range(20))
    project = start({"edit": "1\n2\n", "gone": "x\n", "old": moved, "run": "sh\n"})
    write(project.checkout, {"edit": "1\n3\n4\n", "gone": None, "old": None, "new": moved, "image": b"\0\1"})
    (project.checkout / "run").chmod(0o755)
    assert project.capture().files == [
        FileChange("edit", "modified", 2, 1, False, ""),
        FileChange("gone", "deleted", 0, 1, False, ""),
        FileChange("image", "added", 0, 0, True, ""),
        FileChange("new", "renamed", 0, 0, False, "old"),
        FileChange("run", "mode", 0, 0, False, ""),
    ]


def test_no_change_is_the_parent_itself(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": "1"})
    made = project.capture()
    assert (made.work, made.patch, made.files) == (project.base, b"", [])
    assert made.tree == project.mirror.tree(project.base.commit)


def test_the_same_files_give_the_same_commit(start):
    first = start({"a": "1"})
    second = start(first.repository)
    for project in (first, second):
        write(project.checkout, {"a": "2", "b": "3"})
    assert first.capture().work.commit == second.capture().work.commit == first.capture().work.commit


def test_an_edit_that_keeps_size_and_time_is_seen(start):
    project = start({"a": "1"})
    status = (project.checkout / "a").stat()
    for text in "23":
        write(project.checkout, {"a": text})
        os.utime(project.checkout / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
        assert f"\n+{text}\n".encode() in project.capture().patch


def test_untouched_files_are_not_read_again(start, monkeypatch):
    project = start({"a": "1", "touched": "1"})
    os.utime(project.checkout / "touched", (1, 1))
    project.capture()
    monkeypatch.setattr(capture, "digest", lambda path, *_: pytest.fail(f"read {path}"))
    assert project.changes() == {}


def test_the_checkouts_git_directory_is_never_needed_or_run(start, tmp_path):
    project = start({"a": "1", ".gitattributes": "* filter=mark\n"})
    for setting in ("core.fsmonitor", "filter.mark.clean"):
        git(project.checkout, "config", setting, f"touch {tmp_path}/ran")
    write(project.checkout, {"a": "2", ".git/index.lock": "", ".git/index": "junk", ".git/info/exclude": "*", "b": ""})
    assert project.changes() == {"a": "modified", "b": "added"}
    remove_tree(project.checkout / ".git")
    assert project.changes() == {"a": "modified", "b": "added"}
    assert not (tmp_path / "ran").exists()


def test_what_a_killed_capture_left_does_no_harm(start):
    project = start({"a": "1"})
    write(project.workspace.folder, {"scratch-1/git/index.lock": "", "notes.new": "{", "checkout/a": "2"})
    assert project.changes() == {"a": "modified"}
    assert not list(project.workspace.folder.glob("scratch-*"))


def test_ignore_rules_apply_to_new_files_and_not_to_tracked_ones(start, tmp_path):
    source = make_repo(tmp_path / "source", {"build/tracked": "1", "src/.gitignore": "/local\n"})
    commit(source, {".gitignore": "build/\n*.log\nout/*\n!out/keep\n"})
    project = start(source)
    ignored = dict.fromkeys(["build/new", "x/build/y", ":(top)a.log", "out/drop", "src/local"], "1")
    kept = dict.fromkeys(["new.py", "out/keep", "src/build", "local", ":!b", "*"], "1")
    write(project.checkout, {**ignored, **kept, "build/tracked": "2"})
    assert project.changes().keys() == {*kept, "build/tracked"}


def test_litter_and_what_checks_write_are_left_out_unless_tracked(start):
    project = start({"node_modules/kept.js": "1", "tracked.xml": "1"})
    litter = ["src/__pycache__/a.pyc", ".coverage", ".coverage.host.123.Xab", "out/report.xml"]
    work = ["node_modules/kept.js", "tracked.xml", "report.xml", ".coveragerc", ".coverage.toml"]
    write(project.checkout, dict.fromkeys(litter + work, "2"))
    made = project.capture(leave_out=["/out/*.xml", "/tracked.xml"])
    assert {change.path for change in made.files} == set(work)
    assert made.left_out == ["out/report.xml"]


def test_nested_repositories_are_kept_as_plain_files(start):
    project = start({"a": "1"})
    make_repo(project.checkout / "committed", {"b": "2"})
    git(project.checkout, "init", "-q", "fresh")
    write(project.checkout, {"fresh/c": "3"})
    assert project.changes() == {"committed/b": "added", "fresh/c": "added"}


def test_a_symlink_is_stored_and_never_followed(start, tmp_path):
    project = start({"folder/a": "1"})
    write(tmp_path, {"outside/a": "private"})
    shutil.rmtree(project.checkout / "folder")
    (project.checkout / "folder").symlink_to(tmp_path / "outside")
    assert project.changes() == {"folder": "added", "folder/a": "deleted"}
    assert b"+private" not in project.capture().patch


def test_special_files_are_named_and_never_read(start):
    project = start({"a": "1", "b": "1"})
    write(project.checkout, {"a": None, "b": "2"})
    for name in ("a", ".gitignore", ".gitattributes"):
        os.mkfifo(project.checkout / name)
    made = project.capture()
    assert [change.path for change in made.files] == ["b"]
    assert (made.left_out, list(reasons(made))) == ([".gitattributes", ".gitignore"], ["a"])


def test_the_agents_attributes_neither_rewrite_nor_hide_anything(start):
    project = start({"untouched": "1\r\n", "edited": "1\n"})
    attributes = "* text eol=lf -diff working-tree-encoding=UTF-16\n"
    write(project.checkout, {".gitattributes": attributes, "untouched": "1\r\n", "edited": "2\r\n" * 1000})
    made = project.capture()
    assert {change.path: change.added for change in made.files} == {".gitattributes": 1, "edited": 1000}
    assert made.patch.count(b"+2\r\n") == 1000


def test_the_bases_attributes_convert_edits_and_leave_the_rest_alone(start, tmp_path):
    source = make_repo(tmp_path / "source", {"old.txt": "1\r\n", "legacy.c": "1\r\n"})
    write(source, {".gitattributes": "*.txt text\n*.c text=auto\n*.bat eol=crlf -diff\n", "run.bat": "1\n"})
    git(source, "add", ".gitattributes", "run.bat")
    git(source, "commit", "-qm", "Attributes")
    project = start(source)
    write(project.checkout, {"old.txt": "1\r\n", "run.bat": "1\r\n2\r\n", "legacy.c": "1\r\n2\r\n"})
    counts = {change.path: (change.added, change.removed) for change in project.capture().files}
    assert counts == {"run.bat": (1, 0), "legacy.c": (1, 0)}


@pytest.mark.parametrize("content", [b"no BOM", b"\xff\xfeodd"])
def test_a_file_that_breaks_its_encoding_is_refused_alone(start, content):
    project = start({".gitattributes": "*.ps1 working-tree-encoding=UTF-16\n"})
    write(project.checkout, {"bad.ps1": content, "good.ps1": "ok\n".encode("utf-16"), "other": "1"})
    made = project.capture()
    assert [change.path for change in made.files] == ["good.ps1", "other"]
    assert "encoding" in reasons(made)["bad.ps1"]


def test_paths_that_git_forbids_are_refused_alone(start):
    project = start({"a": "1"})
    forbidden = ["x/.GIT/config", "x/.GIT/.gitattributes", "git~1", "y/.git "]
    write(project.checkout, dict.fromkeys([*forbidden, "a"], "2"))
    (project.checkout / ".gitmodules").symlink_to("a")
    made = project.capture()
    assert [change.path for change in made.files] == ["a"]
    assert reasons(made) == dict.fromkeys([*forbidden, ".gitmodules"], "git does not allow this path")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only UTF-8 file names")
def test_a_name_that_is_not_utf8_is_stored_and_shown_as_text(start):
    project = start({".gitignore": "x"})
    name = os.fsdecode(b"caf\xe9")
    write(project.checkout, {name: "1"})
    made = project.capture()
    assert [change.path for change in made.files] == ["caf\\xe9"]
    assert (project.open(made) / name).read_text() == "1"


def test_what_cannot_be_read_is_refused_and_not_deleted(start, unprivileged):
    project = start({"a": "1", "file": "1", "folder/b": "1"})
    write(project.checkout, {"a": "2", "new": "1"})
    for name in ("file", "folder", "new"):
        (project.checkout / name).chmod(0)
    made = project.capture()
    assert [change.path for change in made.files] == ["a"]
    assert reasons(made) == dict.fromkeys(["file", "folder", "new"], "it cannot be read (Permission denied)")
    project.workspace.remove()


def test_a_huge_file_is_refused_unread_and_the_rest_is_stored(start):
    project = start({"a": "1"})
    write(project.checkout, {"a": "2", "huge": ""})
    os.truncate(project.checkout / "huge", 1 << 40)
    made = project.capture()
    assert [change.path for change in made.files] == ["a"]
    assert "100 MiB" in reasons(made)["huge"]
    project.workspace.remove()


def test_the_size_limit_is_on_the_sum_of_the_changes(start, monkeypatch):
    monkeypatch.setattr(capture, "SIZE_LIMIT", 10)
    project = start({"untouched": "x" * 100})
    write(project.checkout, {"a": "x" * 7, "b": "x" * 6, "c": "x" * 4})
    assert list(reasons(project.capture())) == ["a"]


def test_a_path_past_the_limit_is_refused_alone(start):
    project = start({"a": "1"})
    deep = "d/" * 380
    write(project.checkout, {deep + "at-limit": "1", deep + "one-over!": "2"})
    made = project.capture()
    assert [change.path for change in made.files] == [deep + "at-limit"]
    assert reasons(made) == {deep + "one-over!": "its path is longer than 768 bytes"}


def test_a_full_disk_is_named_and_loses_nothing(start, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    project = start({"a": "1"})
    write(project.checkout, {"a": "2"})
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", full)
        with pytest.raises(GitError, match="No space left"):
            project.capture()
    assert project.workspace.holds() == project.base.commit
    assert project.changes() == {"a": "modified"}


def test_a_folder_replaced_by_a_pipe_is_deleted_and_the_pipe_is_named(start):
    project = start({"a": "1", "folder/b": "1"})
    shutil.rmtree(project.checkout / "folder")
    os.mkfifo(project.checkout / "folder")
    made = project.capture()
    assert ([(change.path, change.status) for change in made.files], made.left_out) == (
        [("folder/b", "deleted")],
        ["folder"],
    )
