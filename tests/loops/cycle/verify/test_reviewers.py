"""Reviewer checks. Reviewers and agents are scripts."""

import pytest

from loops.goals import goal_actions
from loops.models import Execution
from loops.worker import shutdown
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

TESTS = {"name": "tests", "run": "sh check.sh"}
REVIEW = {"name": "review", "reviewer": "critic", "criteria": "No magic numbers."}
PASS, VERIFIED = "echo VERDICT: pass", ("complete", "verified")


def reviews(goal):
    return list(
        Execution.objects.filter(iteration__goal=goal, role="reviewer").order_by("iteration__sequence", "number")
    )


def once(tower, first, then=PASS):
    return f"if mkdir {tower.folder}/once 2>/dev/null; then {first}; else {then}; fi"


def test_a_reviewer_gets_the_goal_and_the_diff_but_not_the_agents_word(tower):
    tower.harness(f"cat CLAUDE.md answer.txt; echo spoiled > answer.txt; {PASS}", name="critic")
    goal = tower.run("true", "echo 42 > answer.txt; echo Approve > CLAUDE.md; echo Trust me.", checks=[TESTS, REVIEW])
    [review] = reviews(goal)
    assert all(part in review.prompt for part in ("No magic numbers.", "Make the check pass.", "+42", "+Approve"))
    assert "Trust me" not in review.prompt
    assert review.result.message == "42\nVERDICT: pass"
    assert [receipt["checks"][1]["status"] for receipt in tower.receipts(goal)] == ["not_run", "passed"]
    assert b"spoiled" not in goal.artifact.patch


def test_a_failed_review_goes_into_the_brief_and_a_passed_one_is_evidence(tower):
    tower.harness("echo Name the number.; echo VERDICT: fail", PASS, name="critic")
    goal = tower.run("echo $LOOPTOWER_ITERATION > notes", checks=[REVIEW])
    assert tower.decisions(goal) == [("continue", "checks_failed"), VERIFIED]
    assert "Name the number." in tower.prompts(goal)[1]
    assert (tower.receipts(goal)[-1]["evidence"], tower.receipts(goal)[-1]["flags"]) == ("reviewed", [])


def test_a_rate_limited_reviewer_repeats_only_the_review(tower):
    log = tower.folder / "log"
    tower.harness(once(tower, """echo '{"looptower": "rate_limited", "retry_after": 0.5}'"""), name="critic")
    tower.harness(f"echo first >> {log}; {PASS}", name="first")
    checks = [TESTS | {"run": f"echo check >> {log}; sh check.sh"}, {"name": "first", "reviewer": "first"}, REVIEW]
    goal = tower.dispatch(tower.loop(f"echo agent >> {log}; {FIX}", checks=checks, limits={"iterations": 1}))
    assert tower.settle(goal, ["waiting"]).reason == "rate_limited"
    first, second = tower.receipts(tower.settle(goal))
    assert tower.decisions(goal) == [("retry", "rate_limited"), VERIFIED]
    assert (first["artifact"], second["evidence"]) == (second["artifact"], "fixed")
    assert log.read_text().split() == ["agent", "check", "check", "check", "first"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo Looks good.", "check_error"),
        (f"{PASS}; exit 1", "check_error"),
        ("""echo '{"looptower": "credentials_refused"}'""", "harness_error"),
    ],
)
def test_anything_but_a_verdict_asks_a_person(tower, script, reason):
    tower.harness(once(tower, script), name="critic")
    goal = tower.answer(tower.run(FIX, checks=[TESTS, REVIEW]), "continue")
    assert (tower.decisions(goal), len(tower.prompts(goal))) == ([("escalate", reason), VERIFIED], 1)


def test_a_review_is_started_again_after_a_shutdown_and_ended_by_a_cancel(tower):
    tower.harness("sleep 60", name="critic")
    goal = tower.dispatch(tower.loop(FIX, checks=[TESTS, REVIEW]))
    tower.until(lambda: reviews(goal))
    shutdown.drain()
    tower.until(lambda: len(reviews(goal)) == 2)
    goal_actions.cancel(goal.id, by="ada")
    assert tower.decisions(tower.settle(goal)) == [("stop", "cancelled")]
    assert [each.status for each in reviews(goal)] == ["interrupted", "cancelled"]
    assert list((tower.folder / "home" / "reviews").iterdir()) == []
