"""Real projects with a planted bug, from `looptower init` to a verdict. Only the agent is scripted."""

import shlex
import shutil

import pytest

from tests.end_to_end.journeys import sdists
from tests.support import needs
from tests.support.installation import Installation
from tests.support.repos import commit, git, make_repo, write

# Each test builds the project's environment several times.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def repair(repo, file, right, wrong, home):
    """Plants the bug and has an agent undo it. Returns the check's tests and what the agent said."""
    source = (repo / file).read_text()
    assert (source.count(right), source.count(wrong)) == (1, 0)
    commit(repo, {file: source.replace(right, wrong)}, "Plant a bug")
    agent = (
        f"sed -i {shlex.quote(f's/{wrong}/{right}/')} {file}"
        " && .venv/bin/python -m pytest -q | tail -n 1 && .venv/bin/python -c 'import importlib.metadata as m; "
        'print(*(f"{d.name} {d.version}" for d in m.distributions()))\''
    )
    needs.program("bwrap")
    with Installation(home) as site:
        site.up()
        # `init` always names this harness.
        site.add_harness("claude", ["sh", "-c", agent])
        site.cli("init", cwd=repo)
        done = site.cli("run", "LOOP.md", cwd=repo, check=False, timeout=800)
        [goal] = site.items("/api/goals")
        assert site.decisions(goal["id"]) == [("complete", "verified")], done.stdout + done.stderr
        [receipt] = site.receipts(goal["id"])
        [item] = site.items("/api/inbox")
        site.answer(item, "approve")
        site.wait_for_state(goal["id"], "completed")

    assert (receipt["evidence"], receipt["flags"]) == ("fixed", [])
    # The published commit is the release again, with nothing that the setup or the tests left behind.
    assert git(repo, "diff", "--name-only", "main^", receipt["artifact"]["commit"]) == ""
    [check] = receipt["checks"]
    assert (check["base"], check["sandbox"]) == ("failed", "bubblewrap")
    return check["tests"], receipt["execution"]["claim"]


def test_marshmallow_whose_test_ids_hold_the_time(tmp_path):
    repo = make_repo(sdists.download("marshmallow", "3.23.1", tmp_path), {"PKG-INFO": None})
    assert 'dt.datetime.now().strftime("%H:%M:%S %Y-%m-%d"),' in (repo / "tests/test_deserialization.py").read_text()

    tests, _ = repair(repo, "src/marshmallow/validate.py", "length > self.max", "length >= self.max", tmp_path / "home")

    assert "tests.test_validate::test_length_max" in [test["id"] for test in tests["fixed"]]
    assert (tests["missing"], tests["counts"]["failed"]) == ([], 0)
    assert tests["counts"]["passed"] > 1200


def test_pluggy_whose_version_comes_from_a_git_tag(tmp_path):
    repo = sdists.download("pluggy", "1.5.0", tmp_path)
    # Only the sdist has these, and each of them states the version.
    write(repo, {"PKG-INFO": None, "src/pluggy/_version.py": None})
    shutil.rmtree(repo / "src/pluggy.egg-info")
    git(make_repo(repo, {}), "tag", "--annotate", "--message", "Release", "1.5.0")

    tests, said = repair(
        repo, "src/pluggy/_tracing.py", "self.tags + (name,)", "(name,) + self.tags", tmp_path / "home"
    )

    # Without the tag the version is 0.1.dev2, and pip picks a pytest old enough to accept that.
    assert " 1.5.1.dev1+g" in said
    assert "testing.test_tracer::test_simple" in [test["id"] for test in tests["fixed"]]
    assert (tests["missing"], tests["counts"]["failed"]) == ([], 0)
