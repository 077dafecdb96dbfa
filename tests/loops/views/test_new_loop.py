"""From a repository to a new loop and its first goal. Agents are scripts."""

import pytest
from django.conf import settings

from loops.definitions.parser import parse
from loops.definitions.scaffold.generate import starter
from loops.models import Goal, Loop
from tests.loops.views.reading import field, words
from tests.support.repos import git, make_repo
from tests.support.tower import FILES, FIX

PROJECT = FILES | {"Makefile": "test:\n\tsh check.sh\n"}


@pytest.fixture
def admin(visitor, tower):
    tower.harness(FIX)
    return visitor("admin")


def propose(admin, repository, **fields):
    return admin.post("/new-loop/", {"repository": str(repository), "harness": "scripted"} | fields)


def create(admin, page):
    return admin.post("/new-loop/", {"source": field(page, "source"), "save": ""}, follow=True)


@pytest.mark.parametrize("spelling", ["{}", " {}/ ", "file://{}", "{}/.git"])
def test_the_proposal_is_what_init_writes_for_the_committed_files(admin, tmp_path, spelling):
    repo = tmp_path / "My Shop: #1"
    make_repo(repo, PROJECT | {"pkg/tests/test_a.py": "", "requirements-test.txt": "pytest\n"})
    expected = parse(starter(repo, "scripted").text, folder=repo).definition
    (repo / "go.mod").write_text("module uncommitted\n")
    proposed = parse(field(propose(admin, spelling.format(repo)), "source")).definition
    assert [check.name for check in proposed.checks] == ["pytest", "make"]
    assert proposed.model_dump(exclude={"repository"}) == expected.model_dump(exclude={"repository"})
    assert not Loop.objects.exists() and not list(settings.HOME.glob("snapshot-*"))


def test_a_reload_after_creating_shows_the_preflight_and_makes_nothing_twice(admin, tmp_path, tower):
    make_repo(tmp_path / "shop", PROJECT)
    editor = propose(admin, tmp_path / "shop")
    created = create(admin, editor)
    assert created.redirect_chain == [("/loops/shop/preflight/", 302)]
    for again in (admin.get("/loops/shop/preflight/"), create(admin, editor)):
        assert "Start the first goal" in words(again) and "Nothing was saved" not in words(again)
    assert list(Loop.objects.values_list("name", "latest__number")) == [("shop", 1)]

    admin.post("/loops/shop/dispatch/", {"key": field(created, "key")})
    assert tower.settle(Goal.objects.get()).state == "awaiting_approval"
    assert "Start the first goal" not in words(admin.get("/loops/shop/preflight/"))
    assert parse(field(propose(admin, tmp_path / "shop"), "source")).definition.name == "shop-2"


def test_looking_at_a_preflight_runs_none_and_says_when_it_is_out_of_date(admin, tower, tmp_path):
    ran = tmp_path / "ran"
    gates = [{"name": "mine", "run": f"echo >> {ran}"}]
    tower.loop(preflight=gates)
    assert "No preflight to show" in words(admin.get("/loops/fix/preflight/")) and not ran.exists()
    admin.post("/loops/fix/preflight/")
    assert "has been revised" not in words(admin.get("/loops/fix/preflight/"))
    tower.loop(preflight=gates, body="Another prompt")
    page = words(admin.get("/loops/fix/preflight/"))
    assert "has been revised" in page and "Start the first goal" not in page
    assert ran.read_text() == "\n"


def test_a_repositorys_own_file_is_proposed_for_the_chosen_repository_and_agent(admin, tmp_path):
    own = (
        "\ufeff---\r\nname: theirs\r\nrepository: .\r\nharness: claude\r\nchecks: [{name: own, run: ./own}]\r\n---\r\n"
    )
    make_repo(tmp_path / "shop", PROJECT | {"LOOP.md": own})
    page = propose(admin, tmp_path / "shop", name="mine")
    found = parse(field(page, "source")).definition
    assert (found.name, found.repository, found.harness) == ("mine", str(tmp_path / "shop"), "scripted")
    assert found.checks[0].run == "./own" and "repository's own LOOP.md" in words(page)


def test_no_link_in_a_repository_makes_the_dashboard_read_outside_it(admin, tmp_path):
    (tmp_path / "private.toml").write_text('[project]\ndependencies = ["a-private-word"]\n')
    repo = tmp_path / "shop"
    make_repo(repo, {"test_a.py": "", "build/Makefile": "test:\n\ttrue\n"})
    (repo / "pyproject.toml").symlink_to(tmp_path / "private.toml")
    (repo / "Makefile").symlink_to("build/Makefile")
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Link")
    source = field(propose(admin, repo), "source")
    assert "a-private-word" not in source and "make test" in source


@pytest.mark.parametrize(
    ("repository", "fields", "message"),
    [
        ("{}/nowhere", {}, "does not exist"),
        ("{}", {}, "is not a git repository"),
        ("shop", {}, "a path that starts with /"),
        ("--upload-pack=touch x:y", {}, "repository"),
        ("{}/shop", {"name": "no spaces"}, "is not a valid name"),
        ("{}/shop", {"example": "../x"}, "no such example"),
        ("{}/broken", {}, "Cannot read package.json:"),
    ],
)
def test_a_choice_that_cannot_work_names_its_cause_and_is_kept(admin, tmp_path, repository, fields, message):
    make_repo(tmp_path / "shop", PROJECT)
    make_repo(tmp_path / "broken", {"package.json": "{"})
    page = propose(admin, repository.format(tmp_path), **fields)
    assert page.status_code in (409, 422) and message in words(page)
    assert field(page, "repository") == repository.format(tmp_path)
