import pytest

from loops.git.checkouts import remove_tree
from loops.git.errors import Unreachable
from loops.git.submodules import resolve_url
from tests.support.repos import commit, git, make_repo, write


def add_submodule(repository, path, url, target):
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.path", path)
    git(repository, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    git(repository, "add", ".gitmodules")
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{git(target, 'rev-parse', 'HEAD')},{path}")
    git(repository, "commit", "-qm", "Add a submodule")


@pytest.fixture
def app(tmp_path):
    """Has `lib` by a relative URL, which has `inner` by an absolute one and has moved on since it was pinned."""
    inner = make_repo(tmp_path / "inner", {"deep": "1"})
    lib = make_repo(tmp_path / "lib", {"code": "pinned", "other": "1", ".gitignore": "*.o\n"})
    add_submodule(lib, "inner", str(inner), inner)
    app = make_repo(tmp_path / "app", {"a": "1"})
    add_submodule(app, "vendor/lib", "../lib", lib)
    commit(lib, {"code": "later"})
    return app


def test_agent_and_checks_see_the_pinned_submodules(start, app):
    project = start(app)
    assert git(project.checkout, "status", "--porcelain") == ""
    write(project.checkout, {"a": "2", "vendor/lib/code.o": "", "vendor/lib/__pycache__/x": ""})
    made = project.capture()
    assert ([change.path for change in made.files], made.refused) == (["a"], [])
    for folder in (project.checkout, project.open(made)):
        assert (folder / "vendor/lib/code").read_text() == "pinned"
        assert (folder / "vendor/lib/inner/deep").read_text() == "1"


def test_edits_in_a_submodule_are_refused_and_nothing_of_it_runs(start, app, tmp_path):
    project = start(app)
    git(project.checkout / "vendor/lib", "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    edits = {f"vendor/lib/{name}": text for name, text in {"code": "2", "other": None, "inner/new": "1"}.items()}
    write(project.checkout, {**edits, "a": "2"})
    made = project.capture()
    assert [change.path for change in made.files] == ["a"]
    assert {refusal.path: refusal.reason for refusal in made.refused} == dict.fromkeys(edits, "it is in a submodule")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("path", ["vendor", "vendor/lib"])
def test_a_submodule_cannot_be_replaced_by_a_file(start, app, path):
    project = start(app)
    remove_tree(project.checkout / path)
    write(project.checkout, {path: "1"})
    made = project.capture()
    assert made.work == project.base
    assert path in [refusal.path for refusal in made.refused]


def test_an_agent_cannot_choose_where_a_submodule_comes_from(start, app):
    project = start(app)
    write(project.checkout, {".gitmodules": '[submodule "x"]\npath = vendor/lib\nurl = ../nowhere\n'})
    assert (project.open(project.capture()) / "vendor/lib/code").read_text() == "pinned"


def test_a_clone_finds_a_relative_submodule_beside_its_origin(start, app, tmp_path):
    git(tmp_path, "clone", "-q", str(app), "elsewhere/app")
    assert (start(tmp_path / "elsewhere/app").checkout / "vendor/lib/code").read_text() == "pinned"


def test_a_submodule_filled_in_by_the_operator_needs_no_other_source(start, app, tmp_path):
    (app / "vendor").mkdir()
    (tmp_path / "lib").rename(app / "vendor/lib")
    assert (start(app).checkout / "vendor/lib/code").read_text() == "pinned"


def test_a_missing_submodule_is_named(start, app, tmp_path):
    remove_tree(tmp_path / "lib")
    with pytest.raises(Unreachable, match=r"submodule vendor/lib.*does not exist"):
        start(app)


def test_a_remote_repository_may_not_take_a_submodule_from_a_local_path(start, app, tmp_path, operator_config):
    operator_config.write_text(f'[url "{tmp_path}/"]\ninsteadOf = server:\n')
    with pytest.raises(Unreachable, match=r"server:lib may not take a submodule from .*/inner"):
        start("server:app")


@pytest.mark.parametrize(
    ("repository", "relative", "url"),
    [
        ("https://example.com/team/app.git/", "../lib.git", "https://example.com/team/lib.git"),
        ("https://example.com/app", "../../../lib", "https://example.com/lib"),
        ("git@example.com:team/app", "../../other/lib", "git@example.com:other/lib"),
        ("git@example.com:/srv/app", "../lib", "git@example.com:/srv/lib"),
        ("file:///srv/app", "./lib", "file:///srv/app/lib"),
        ("/srv/app/.git", "../lib", "/srv/lib"),
    ],
)
def test_relative_urls_stay_on_the_repositorys_host(repository, relative, url):
    assert resolve_url(repository, relative) == url
