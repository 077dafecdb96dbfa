"""What Looptower does and counts stays the same when a stored sentence is reworded. The agents are scripts."""

from importlib import import_module

import pytest
from django.apps import apps

from loops.engine import proposals
from loops.goals import goal_actions
from loops.models import Goal, Proposal
from loops.reporting import inbox_details
from tests.support.tower import FIX

REFUSED = """echo '{"looptower": "credentials_refused"}'"""


@pytest.fixture
def item(tower):
    """The inbox item that holds the harness `scripted`."""
    tower.harness(REFUSED)
    return tower.item(tower.run())


def test_only_goals_that_wait_for_the_held_harness_are_behind_its_item(tower, item):
    tower.harness(FIX, name="other", held_until="2999-01-01T00:00Z")
    behind = tower.settle(tower.dispatch(tower.loop(name="behind")), ["waiting"])
    tower.settle(tower.dispatch(tower.loop(name="elsewhere", harness="other")), ["waiting"])
    Goal.objects.update(detail="It waits.")
    assert inbox_details.waiting_behind(item) == 1

    assert goal_actions.cancel(behind.id, by="ada").awaited_harness == ""
    assert inbox_details.waiting_behind(item) == 0


def test_a_goal_whose_reviewer_is_held_is_behind_the_item(tower, item):
    checks = [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "scripted"}]
    goal = tower.dispatch(tower.loop(FIX, name="reviewed", checks=checks))
    tower.until(Goal.objects.filter(pk=goal.pk, state="running", reason="harness_held").exists)
    Goal.objects.update(detail="It waits.")
    assert inbox_details.waiting_behind(item) == 1


def test_the_migration_names_the_harness_of_a_goal_that_already_waits(tower, item):
    tower.settle(tower.dispatch(tower.loop(name="behind")), ["waiting"])
    Goal.objects.update(awaited_harness="")
    import_module("loops.migrations.0017_awaited_harness").name_awaited_harnesses(apps, None)
    assert inbox_details.waiting_behind(item) == 1


def test_unreadable_lines_are_told_from_other_refused_ones(tower):
    iteration = tower.run(FIX, spawn={"loops": ["fix"]}).iterations.get()
    lines = ["not JSON", '{"loop": "nowhere", "text": "Go."}', '{"loop": "", "text": ""}']
    proposals.take_from(iteration, "\n".join(lines), str)
    assert Proposal.objects.filter(outcome="refused").update(reason="It was refused.") == 3
    assert [each.text for each in proposals.unreadable(iteration)] == ["not JSON"]
