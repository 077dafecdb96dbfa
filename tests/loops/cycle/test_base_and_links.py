"""Every command of a loop gets the base's commit and a working git, and every path key follows links."""

import pytest

from loops.triggers import start_firing
from tests.support.repos import commit, git, make_repo, write
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

VERIFIED = ("complete", "verified")


@pytest.fixture
def repo(tower):
    return make_repo(tower.folder / "repo-fix", FILES)


@pytest.fixture
def linked(repo):
    """`docs` is a link to `site/pages`."""
    write(repo, {"site/pages/intro.txt": "Old.\n"})
    (repo / "docs").symlink_to("site/pages")
    commit(repo, {})
    return repo


def test_setup_checks_rails_and_gates_get_the_base(tower, repo):
    probe = f'test "$LOOPTOWER_BASE" = {git(repo, "rev-parse", "HEAD")}'
    goal = tower.run(
        FIX,
        setup=probe,
        checks=[{"name": "tests", "run": f"{probe} && sh check.sh"}],
        rails=[{"name": at, "at": at, "run": probe} for at in ("start", "before_done")],
        preflight=[{"name": "base", "run": probe}],
    )
    assert tower.decisions(goal) == [VERIFIED]


def test_a_check_during_which_the_objects_are_emptied_runs_again(tower, repo, settings):
    once = tower.folder / "once"
    harm = f"find {settings.HOME}/mirrors -path '*/objects/*/*' -type f -exec sh -c 'chmod u+w $0; : > $0' {{}} ';'"
    run = f"sh check.sh && {{ if mkdir {once}; then {harm}; fi; git diff --name-only main | xargs -r -n1 sh -n; }}"
    checks = [{"name": "tests", "run": run}]
    goal = tower.run(f"{FIX}; echo 'if then' > new.sh", "rm new.sh", checks=checks)
    assert once.exists()
    assert [receipt["checks"][0]["status"] for receipt in tower.receipts(goal)] == ["failed", "passed"]


def test_only_if_changed_follows_links(tower, linked):
    loop = tower.loop(FIX, triggers=[{"name": "nightly", "cron": "0 3 * * *", "only_if_changed": ["docs/"]}])
    tower.answer(tower.settle(tower.dispatch(loop)), "approve")
    spec = loop.revision.definition.triggers[0]
    commit(linked, {"other.txt": "1"})
    with pytest.raises(start_firing.Skip):
        start_firing._changed_base(loop, spec, "main")
    latest = commit(linked, {"site/pages/intro.txt": "New.\n"})
    assert start_firing._changed_base(loop, spec, "main") == latest


def test_protect_follows_links(tower, linked):
    checks = [{"name": "tests", "run": "grep New docs/intro.txt"}]
    goal = tower.run("echo New. > docs/intro.txt", checks=checks, protect=["docs/"], limits={"iterations": 1})
    assert VERIFIED not in tower.decisions(goal)


def test_junit_follows_links(tower, linked):
    run = "echo '<testsuite><testcase name=\"a\"/></testsuite>' > docs/report.xml; sh check.sh"
    checks = [{"name": "tests", "run": run, "junit": "docs/report.xml"}]
    goal = tower.run(f"{FIX}; {run}", checks=checks, limits={"iterations": 1})
    assert tower.decisions(goal) == [VERIFIED]
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
