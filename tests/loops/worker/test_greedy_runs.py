"""A run that eats memory, forks without end or fills its disk is ended with its cause, while other goals finish."""

import re

import pytest

from harnesses.protocol.job import Cause, Status
from loops.models import Iteration
from tests.support import needs
from tests.support.greedy import EATS_MEMORY, FILLS_THE_DISK, PAST_CAPS
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

IGNORING = FILES | {".gitignore": "*.log\n"}
MEMORY_CAUSE = "past its cap of 64MB. To raise the cap, set `limits.memory` in LOOP.md."


def test_three_greedy_agents_are_ended_and_a_goal_that_ran_beside_them_finishes(tower):
    needs.sandbox_backend("bubblewrap")
    go = tower.folder / "go"
    other = tower.dispatch(tower.loop(f"until [ -e {go} ]; do sleep 0.05; done; {FIX}", name="other"))
    tower.until(Iteration.objects.filter(step="run").exists)
    greedy = {
        key: tower.dispatch(
            tower.loop(script, name=key, files=IGNORING, sandbox="auto", limits={key: cap, "iterations": 1})
        )
        for key, (script, cap, _) in PAST_CAPS.items()
    }
    for key, goal in greedy.items():
        item = tower.item(tower.settle(goal))
        result = goal.iterations.get().agent.result
        assert (result.status, result.cause, result.sandbox) == (Status.LIMITED, Cause.RESOURCE_CAP, "bubblewrap")
        assert re.search(PAST_CAPS[key][2], item.detail) and f"`limits.{key}`" in item.detail
    go.touch()
    assert tower.decisions(tower.settle(other)) == [("complete", "verified")]


def test_after_the_disk_cap_the_litter_goes_and_the_work_stays(tower):
    first = f"echo half > notes.txt; {FILLS_THE_DISK}"
    goal = tower.run(first, f"test ! -e debug.log && {{ {FIX}; }}", files=IGNORING, limits={"disk": "80MB"})
    assert "The largest was `debug.log`." in goal.iterations.order_by("sequence").first().agent.result.detail
    assert tower.decisions(goal) == [("continue", "checks_failed"), ("complete", "verified")]
    assert {file["path"] for file in goal.artifact.files} == {"answer.txt", "notes.txt"}


@pytest.mark.parametrize(
    "keys",
    [
        # What it prints would otherwise be taken for a fault of the machine.
        pytest.param({"setup": f"echo 'No space left on device'; {EATS_MEMORY}"}, id="setup"),
        pytest.param({"rails": [{"name": "policy", "at": "before_done", "run": EATS_MEMORY}]}, id="rail"),
        pytest.param(
            {"checks": [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "greedy"}]},
            id="reviewer",
        ),
    ],
)
def test_every_kind_of_run_has_the_caps_and_its_cause_reaches_the_item(tower, keys):
    tower.harness(EATS_MEMORY, name="greedy")
    goal = tower.run(FIX, limits={"memory": "64MB", "iterations": 1}, **keys)
    assert MEMORY_CAUSE in tower.item(goal).detail
    assert "machine_fault" not in [reason for _, reason in tower.decisions(goal)]


def test_an_answer_raises_a_goals_limits_and_never_a_cap(tower):
    goal = tower.run("true", FIX, limits={"memory": "1GB", "iterations": 1})
    item = tower.item(goal)
    answer = {"action": "continue", "version": item.version, "limits": {"iterations": 2, "memory": "8GB"}}
    reply = tower.api().post(f"/api/inbox/{item.pk}/answer", answer)
    assert reply.status_code == 422 and "only in LOOP.md" in reply.text
    goal = tower.answer(goal, "continue", limits={"iterations": 2})
    assert (goal.reason, goal.raised_limits) == ("verified", {"iterations": 2})
