"""A real release with a new test, as the work of a scripted agent in an autonomous loop."""

import shlex
import shutil
import sys

import pytest

from loops.engine import autonomy
from tests.end_to_end.journeys import sdists
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.slow

CHECK = {"name": "tests", "run": f"{sys.executable} -m pytest -q --junitxml=report.xml", "junit": "report.xml"}
NEW_TEST = "tests.test_format.TestFormat::test_strip_comments_preserves_hint"


def test_a_release_that_brings_its_own_test_is_tested_and_published_unaided(tower, tmp_path):
    old, new = (sdists.download("sqlparse", version, tmp_path) for version in ("0.5.1", "0.5.2"))
    # The release also edits its CI workflow, which is a protected path and would rightly need a person.
    shutil.rmtree(new / ".github")
    repo = make_repo(old, {})
    agent = shlex.join(["cp", "-R", f"{new}/.", "."])
    loop = tower.loop(agent, repository=str(repo), checks=[CHECK], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")

    goal = tower.settle(tower.dispatch(loop, "Keep optimizer hints when comments are stripped."))

    [receipt] = tower.receipts(goal)
    assert (receipt["evidence"], receipt["flags"], receipt["approval"]) == ("tested", [], "unaided")
    assert [(test["id"], test["how"]) for test in receipt["checks"][0]["tested"]["tests"]] == [(NEW_TEST, "assertion")]
    assert goal.state == "completed"
    branch = f"looptower/fix/{goal.id}"
    assert git(repo, "rev-parse", branch) == receipt["artifact"]["commit"]
    assert git(repo, "show", f"{branch}:sqlparse/keywords.py") == (new / "sqlparse/keywords.py").read_text().strip()
