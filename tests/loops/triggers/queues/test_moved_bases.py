"""`publish: push`, with a real git remote and scripted agents."""

import pytest

from loops.errors import Invalid
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

# Each goal's text is the script that its first iteration runs.
AS_TOLD = 'sh -c "$(head -n 1)"'
CHECKS = [{"name": "tests", "run": "sh check.sh && ! { test -e a && test -e b; }"}]


def two_goals(github, first, second, *repairs):
    tower = github.tower
    loop = github.loop(AS_TOLD, *repairs, publish="push", triggers=None, checks=CHECKS)
    found = [tower.settle(tower.dispatch(loop, text)) for text in (first, second)]
    landed = tower.answer(found[0], "approve").published.commit
    assert github.git.tip() == landed
    return landed, tower.answer(found[1], "approve")


def assert_lands_after_its_own_approval(github, landed, goal):
    assert (goal.state, goal.base, github.git.tip()) == ("awaiting_approval", landed, landed)
    assert github.tower.receipts(goal)[-1]["artifact"]["commit"] == goal.artifact.commit
    assert github.tower.answer(goal, "approve").state == "completed"
    assert git(github.git.path, "rev-list", "-2", "main").split() == [goal.artifact.commit, landed]


def test_work_that_merges_cleanly_is_verified_again_with_no_agent(github):
    landed, goal = two_goals(github, f"{FIX}; touch a", f"{FIX}; touch c")

    before, after = github.tower.receipts(goal)
    assert len(github.tower.prompts(goal)) == 1 and after["merged_from"] == before["artifact"]["commit"]
    # The new base passes by itself, and that is measured anew.
    assert (before["evidence"], after["evidence"]) == ("fixed", "no_regression")
    assert_lands_after_its_own_approval(github, landed, goal)


def test_two_results_that_fail_together_go_back_to_the_agent(github):
    landed, goal = two_goals(github, f"{FIX}; touch a", f"{FIX}; touch b", "test -e a && mv b c")

    assert [reason for _, reason in github.tower.decisions(goal)] == ["verified", "checks_failed", "verified"]
    assert "The base had moved" in github.tower.prompts(goal)[1]
    assert_lands_after_its_own_approval(github, landed, goal)


def test_a_conflict_goes_into_the_brief_and_its_markers_are_never_accepted(github):
    repairs = "touch other", "grep -q one notes && echo both > notes"
    landed, goal = two_goals(github, f"{FIX}; echo one > notes", f"{FIX}; echo two > notes", *repairs)

    assert [reason for _, reason in github.tower.decisions(goal)] == ["verified", "rail", "verified"]
    _, second, third = github.tower.prompts(goal)
    assert "these paths conflict" in second and "\nnotes\n" in second and "markers are left in notes" in third
    assert_lands_after_its_own_approval(github, landed, goal)


def test_work_that_the_new_base_has_already_is_nothing_to_do(github):
    landed, goal = two_goals(github, f"{FIX}; touch a", FIX)
    assert (goal.state, goal.reason, github.git.tip()) == ("completed", "nothing_to_do", landed)


def test_a_rewritten_base_does_not_get_its_old_history_back(github):
    tower, start = github.tower, github.git.tip()
    github.git.commit({"leak": "1\n"})
    goal = tower.settle(tower.dispatch(github.loop(publish="push", triggers=None)))
    git(github.git.path, "update-ref", "refs/heads/main", start)
    moved = github.git.commit({"other": "1\n"})

    assert_lands_after_its_own_approval(github, moved, tower.answer(goal, "approve"))
    assert "leak" not in git(github.git.path, "log", "--name-only", "main")


def test_a_push_whose_answer_was_lost_is_found_under_later_commits(github):
    tower = github.tower
    goal = tower.settle(tower.dispatch(github.loop(publish="push", triggers=None)))
    github.git.after_write = lambda _: bool(github.git.commit({"later": "1\n"}))
    goal = tower.answer(goal, "approve")
    assert (goal.state, git(github.git.path, "rev-parse", "main^")) == ("completed", goal.published.commit)


def test_an_autonomous_loop_pushes_anywhere_but_the_default_branch(github):
    tower, loop = github.tower, github.loop(publish="push", triggers=None, level="autonomous")
    github.git.commit({"feature": "1\n"}, "feature")
    git(github.git.path, "tag", "v1")

    assert tower.settle(tower.dispatch(loop, base="feature")).published.commit == github.git.tip("feature")
    assert tower.settle(tower.dispatch(loop)).reason == "default_branch"
    with pytest.raises(Invalid, match="needs a base that is a branch"):
        tower.dispatch(loop, base="v1")
