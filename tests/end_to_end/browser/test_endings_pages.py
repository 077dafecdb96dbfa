"""The pages of goals whose work has no verdict. Agents are scripts."""

import pytest

from tests.support.suites import ANSWER, SUITE, Counter, project
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


def test_the_endings_without_a_verdict(tower, look_at):
    files = project(test_timing=Counter(tower).fails_on(1, 5, 7, 8, 9, 10), test_total="true")
    loop = tower.loop("echo 1 >> notes; echo Added a note.", name="unsteady", files=files, checks=[SUITE])
    goals = [tower.settle(tower.dispatch(loop)) for _ in range(2)]
    goals.append(tower.run(FIX, name="killed", checks=[{"name": "tests", "run": "kill -9 $$"}]))
    unlisted = SUITE | {"run": f"{ANSWER} || exit 127; sh runner.sh"}
    goals.append(tower.run(FIX, name="unlisted", files=project(test_total="true"), checks=[unlisted]))
    lint = {"name": "lint", "run": "echo $(cat answer.txt) errors; false"}
    goals.append(tower.run("echo 30 > answer.txt", "echo 26 > answer.txt", checks=[lint], limits={"iterations": 2}))
    assert [goal.reason for goal in goals] == [
        "verified",
        "unsteady_checks",
        "machine_fault",
        "unlisted_tests",
        "budget",
    ]
    look_at(["", *(tower.item(goal).get_absolute_url() for goal in goals), goals[1].get_absolute_url()])
