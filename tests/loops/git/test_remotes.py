import contextlib
import http.server
import os
import threading
import time

import psutil
import pytest

from loops.git import commands
from loops.git.errors import EmptyRepository, GitError, UnknownBase, Unreachable
from loops.git.mirror.mirror import Mirror
from loops.git.remotes import check_branch_name, has_uncommitted_changes, is_local, resolve_base
from tests.support.repos import git, make_repo, write


@pytest.fixture
def source(tmp_path):
    return make_repo(tmp_path / "my source", {"a": "1"}, branch="trunk")


def test_the_default_branch_is_followed_through_a_rename(source):
    assert resolve_base(str(source), None) == "trunk"
    git(source, "branch", "-m", "stable")
    assert resolve_base(source.as_uri(), None) == "stable"


def test_a_branch_a_tag_and_a_commit_id_are_bases(source):
    git(source, "tag", "-a", "-m", "One", "1.10")
    for ref in ("trunk", "refs/heads/trunk", "1.10", "ABCDEF1"):
        assert resolve_base(str(source), ref) == ref


def test_a_detached_head_gives_its_commit(source):
    git(source, "switch", "-q", "--detach")
    assert resolve_base(str(source), None) == git(source, "rev-parse", "HEAD")


def test_a_head_that_names_no_branch_gives_the_only_branch_or_asks(source):
    git(source, "symbolic-ref", "HEAD", "refs/heads/gone")
    assert resolve_base(str(source), None) == "trunk"
    git(source, "branch", "other", "trunk")
    with pytest.raises(UnknownBase, match=r"no default branch.*other, trunk"):
        resolve_base(str(source), None)


@pytest.mark.parametrize(
    ("ref", "advice"),
    [
        ("TRUNK", "Did you mean 'trunk'"),
        ("origin/trunk", "Did you mean 'trunk'"),
        ("main", "Its branches: trunk"),
        ("--all", "Its branches: trunk"),
        ("*", "Its branches: trunk"),
        ("a\0b", "Its branches: trunk"),
    ],
)
def test_an_unknown_base_names_what_there_is(source, ref, advice):
    with pytest.raises(UnknownBase, match=advice):
        resolve_base(str(source), ref)


def test_each_kind_of_missing_repository_has_its_own_message(tmp_path, source):
    with pytest.raises(Unreachable, match="does not exist"):
        resolve_base(str(tmp_path / "nowhere"), None)
    (tmp_path / "plain").mkdir()
    with pytest.raises(Unreachable, match="is not a git repository"):
        resolve_base(str(tmp_path / "plain"), None)
    git(tmp_path, "init", "-q", "empty")
    with pytest.raises(EmptyRepository, match="no commits"):
        resolve_base(str(tmp_path / "empty"), None)


@pytest.mark.parametrize("name", ["--upload-pack=true:x", "ext::true", "fd::9", "relative/path", "", "/a\0b"])
def test_a_repository_name_is_never_an_option_or_a_command(name):
    with pytest.raises(Unreachable, match="not a repository's URL or absolute path"):
        resolve_base(name, None)


def test_a_missing_git_program_is_named(source, monkeypatch):
    monkeypatch.setenv("PATH", str(source))
    with pytest.raises(GitError, match="git program is not on PATH"):
        resolve_base(str(source), None)


@pytest.fixture
def locked_server(monkeypatch):
    """A test double on loopback that asks every caller to sign in."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GIT_ASKPASS", raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "url", ["http://{}/r", "http://ada:hunter2@{}/r", "http://hunter2@{}/r", "http://{}/r?t=hunter2"]
)
def test_no_access_is_an_error_without_a_prompt_or_credentials(locked_server, url, tmp_path):
    mirror = Mirror(tmp_path, url.format(locked_server))
    with pytest.raises(Unreachable, match=locked_server) as raised:
        mirror.pin("main")
    assert "hunter2" not in str(raised.value) + str(mirror.path)


def test_a_call_that_hangs_is_ended_with_its_children(tmp_path):
    pid = tmp_path / "pid"
    with pytest.raises(GitError, match="no result within 2 seconds"):
        commands.git("hang", settings=[f"alias.hang=!echo $$ > {pid}; exec sleep 60"], timeout=2)
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(int(pid.read_text())).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_the_operators_configuration_is_used_to_reach_the_repository(source, operator_config, tmp_path):
    operator_config.write_text(f'[url "{source}"]\ninsteadOf = short:app\n[safe]\nbareRepository = explicit\n')
    assert Mirror(tmp_path / "mirrors", "short:app").pin("trunk") == git(source, "rev-parse", "HEAD")


def test_paths_and_file_urls_are_local():
    names = ["/srv/app", "file:///srv/app", "https://example.com/app", "git@example.com:app"]
    assert [is_local(name) for name in names] == [True, True, False, False]


def test_uncommitted_changes_are_found_without_writing_to_the_index(source):
    index = (source / ".git/index").read_bytes()
    os.utime(source / "a", (1, 1))
    (source / "LOOP.md").write_text("Its edits need no commit.")
    assert not has_uncommitted_changes(str(source))
    write(source, {"a": "2"})
    assert has_uncommitted_changes(source.as_uri())
    assert (source / ".git/index").read_bytes() == index


def test_only_a_local_working_tree_can_have_uncommitted_changes(source, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(source), "bare.git")
    for name in (tmp_path / "bare.git", tmp_path / "nowhere", "short:app"):
        assert not has_uncommitted_changes(str(name))
    git(source, "worktree", "add", "-q", "../linked")
    write(tmp_path / "linked", {"new": "1"})
    assert has_uncommitted_changes(str(tmp_path / "linked"))


@pytest.mark.parametrize("name", ["", "-f", "a b", "a..b", "a:b", "a/", "/a", "a//b", "a.lock", "HEAD", "@{-1}", "a\0"])
def test_a_bad_branch_name_is_refused(name):
    check_branch_name("looptower/größe-1")
    with pytest.raises(GitError, match="not a valid branch name"):
        check_branch_name(name)
