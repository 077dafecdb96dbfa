"""What a published commit's status says. GitHub is a test double, and the agents are scripts."""

import pytest

from tests.loops.triggers.queues.support import Team
from tests.support.suites import ANSWER
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

REPORT = """echo '<testsuite><testcase classname="suite" name="answer"/></testsuite>' > report.xml"""
UNLISTED = {"checks": [{"name": "tests", "run": f"{ANSWER} || exit 127; {REPORT}", "junit": "report.xml"}]}


@pytest.mark.parametrize(
    ("script", "keys", "reason", "description"),
    [
        (FIX, {}, "verified", "Its checks passed on this commit."),
        ("echo true > check.sh", {}, "protected_paths", "A person accepted its protected changes."),
        (
            FIX,
            UNLISTED,
            "unlisted_tests",
            "Its checks passed, and a person accepted it without the base's full list of tests.",
        ),
    ],
    ids=["verified", "protected_paths", "unlisted_tests"],
)
def test_a_commit_status_says_why_the_commit_was_accepted(tower, script, keys, reason, description):
    with Team(tower, "github") as team:
        team.loop(script, **keys)
        team.hub.add("Fix the answer")
        goal = tower.settle(team.poll()[0])
        assert goal.reason == reason
        goal = team.approve(goal)
        assert [each["description"] for each in team.github.statuses[goal.published.commit]] == [description]
