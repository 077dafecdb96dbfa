"""Every agent here is a script."""

import psutil
import pytest

from loops.errors import Refused, Stale
from loops.goals import goal_actions, inbox
from receipts.models import Event
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

WORK_THEN_HANG = "echo draft > notes.txt; echo Working.; sleep 60"


def wait_for_output(tower):
    return tower.until(lambda: Event.objects.filter(kind="output").first()).data["text"]


def test_cancel_ends_the_agent_and_keeps_its_work(tower):
    goal = tower.dispatch(tower.loop(WORK_THEN_HANG))
    wait_for_output(tower)
    agents = [each for each in psutil.process_iter(["cwd"]) if f"{tower.folder}/home/work" in (each.info["cwd"] or "")]
    assert agents
    assert goal_actions.cancel(goal.id, by="ada").reason == "stopping"

    goal = tower.settle(goal)
    [receipt] = tower.receipts(goal)
    assert (goal.state, receipt["reason"], receipt["execution"]["status"]) == ("stopped", "cancelled", "cancelled")
    assert receipt["checks"][0]["status"] == "not_run"
    assert b"+draft" in goal.artifact.patch
    assert not any(agent.is_running() for agent in agents)


def test_cancel_before_the_claim_starts_nothing(tower):
    goal = goal_actions.cancel(tower.dispatch(tower.loop(FIX)).id, by="ada")
    tower.turn()
    assert (goal.state, goal.iterations.count()) == ("stopped", 0)


def test_cancel_after_the_checks_passed_still_wins(tower):
    goal = tower.dispatch(tower.loop(FIX))
    tower.until(lambda: goal.iterations.filter(step="settle").exists(), skip=["settle"])
    goal_actions.cancel(goal.id, by="ada")
    assert tower.decisions(tower.settle(goal)) == [("stop", "cancelled")]
    assert not goal.escalations.exists()


def test_revising_a_running_goal_settles_it_and_goes_on_from_its_work(tower):
    goal = tower.dispatch(tower.loop(WORK_THEN_HANG, FIX))
    wait_for_output(tower)
    goal_actions.revise(goal.id, "Make it 42, please.", by="ada")
    goal = tower.settle(goal)
    assert tower.decisions(goal) == [("stop", "superseded"), ("complete", "verified")]
    assert [receipt["goal"]["revision"] for receipt in tower.receipts(goal)] == [1, 2]
    assert tower.prompts(goal)[1].startswith("Make it 42, please.")
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt", "notes.txt"]


def test_revising_withdraws_the_approval_and_voids_its_tree(tower):
    goal = tower.run(FIX, "true", "touch more")
    item = tower.item(goal)
    goal_actions.revise(goal.id, "Add more.", by="ada")
    with pytest.raises(Stale, match="withdrawn"):
        inbox.answer(item.pk, "approve", version=item.version, by="ben")
    assert [reason for _, reason in tower.decisions(tower.settle(goal))] == ["verified", "no_change", "verified"]


def test_revising_a_completed_goal_builds_on_what_it_published(tower):
    goal = tower.answer(tower.run(FIX, "true", "touch more"), "approve")
    published = goal.artifact.commit
    goal_actions.revise(goal.id, "Add more.", by="ada")
    goal = tower.answer(tower.settle(goal), "approve")
    assert [reason for _, reason in tower.decisions(goal)] == ["verified", "no_change", "verified"]
    branch = f"looptower/fix/{goal.id}"
    assert git(tower.repo, "rev-parse", branch, f"{branch}^").split() == [goal.artifact.commit, published]
    with pytest.raises(Refused):
        goal_actions.cancel(goal.id, by="ada")


def test_cancel_between_approval_and_push_publishes_nothing(tower):
    goal = tower.run(FIX)
    item = tower.item(goal)
    inbox.answer(item.pk, "approve", version=item.version, by="ada")
    goal_actions.cancel(goal.id, by="ben")
    tower.turn()
    assert (tower.settle(goal).state, git(tower.repo, "branch", "--list", "looptower/*")) == ("stopped", "")
