"""How a goal goes on after a cap on memory, processes or disk has ended one of its runs."""

import pytest

from receipts import events
from tests.support.greedy import EATS_MEMORY
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

CAUSE = "past its cap of 64MB. To raise the cap, set `limits.memory` in LOOP.md."


def limits(iterations):
    return {"memory": "64MB", "iterations": iterations}


def capped(goal):
    return [event.data["by"] for event in events.after(goal.iterations.first().id).filter(kind="resource_cap")]


def test_a_capped_agent_uses_an_iteration_and_the_next_one_is_told(tower):
    goal = tower.run(EATS_MEMORY, limits=limits(2))
    assert tower.decisions(goal) == [("continue", "checks_failed"), ("escalate", "budget")]
    assert capped(goal) == ["The agent"] and tower.item(goal).detail.count(CAUSE) == 1
    assert CAUSE in tower.prompts(goal)[1].partition("## Resource caps")[2].partition("##")[0]


def test_a_capped_check_has_failed_and_says_nothing_once_the_cap_is_raised(tower):
    has_room = tower.folder / "has-room"
    checks = [{"name": "tests", "run": f"sh check.sh && (test -e {has_room} || {EATS_MEMORY})"}]
    goal = tower.run(FIX, checks=checks, limits=limits(1))
    [check] = tower.receipts(goal)[0]["checks"]
    assert (check["status"], check["timed_out"]) == ("failed", False) and CAUSE in check["past_cap"]
    assert set(capped(goal)) == {"The check `tests`"} and CAUSE in tower.item(goal).detail

    has_room.touch()
    tower.loop(FIX, checks=checks, limits={"memory": "1GB"})
    goal = tower.answer(goal, "continue")
    assert "The check tests: The run was ended" in tower.prompts(goal)[1]
    assert (goal.reason, tower.receipts(goal)[-1]["flags"]) == ("verified", [])


def test_the_cap_of_a_hidden_check_is_kept_from_the_agent(tower):
    checks = [{"name": "exam", "run": f"sh check.sh && {EATS_MEMORY}", "hidden": True}]
    goal = tower.run(FIX, checks=checks, limits=limits(2))
    assert CAUSE in tower.receipts(goal)[0]["checks"][0]["detail"]
    assert "The check `exam` failed" in tower.prompts(goal)[1] and "64MB" not in tower.prompts(goal)[1]
