"""From dispatch to a branch. Every agent here is a script."""

import json

import pytest

from loops.errors import Stale
from loops.goals import inbox
from receipts import chain
from receipts.canonical import canonical, digest
from tests.support.repos import commit, git, write
from tests.support.tower import FIX

FAILED, REPEATED, VERIFIED = ("continue", "checks_failed"), ("stop", "repeated_failure"), ("complete", "verified")
GREEN = {"answer.txt": "42\n", "check.sh": "grep -qx 42 answer.txt\n"}


def test_the_verified_commit_is_the_one_that_reaches_the_branch(tower):
    loop = tower.loop("echo All done.", FIX)
    write(tower.repo, {"draft.txt": "not committed"})
    head, status = git(tower.repo, "rev-parse", "HEAD"), git(tower.repo, "status", "--porcelain")

    goal = tower.settle(tower.dispatch(loop))
    assert goal.state == "awaiting_approval"
    assert tower.decisions(goal) == [FAILED, VERIFIED]
    assert "wrong: 41" in tower.prompts(goal)[1]
    assert git(tower.repo, "branch", "--list", "looptower/*") == ""

    goal = tower.answer(goal, "approve")
    receipt, branch = tower.receipts(goal)[-1], f"looptower/fix/{goal.id}"
    assert (goal.state, receipt["evidence"], receipt["flags"]) == ("completed", "fixed", [])
    assert git(tower.repo, "rev-parse", branch, f"{branch}^").split() == [receipt["artifact"]["commit"], head]
    assert git(tower.repo, "diff", "--name-only", head, branch) == "answer.txt"
    assert (git(tower.repo, "rev-parse", "HEAD"), git(tower.repo, "status", "--porcelain")) == (head, status)


def test_a_false_done_is_stopped_and_the_next_goal_inherits_nothing(tower):
    loop = tower.loop("echo $LOOPTOWER_GOAL_ID >> notes.txt; echo All done.")
    first, second = (tower.settle(tower.dispatch(loop)) for _ in range(2))
    for goal in (first, second):
        assert tower.decisions(goal) == [FAILED, FAILED, REPEATED]
        assert (goal.state, tower.item(goal).kind) == ("stopped", "stop")
    assert tower.prompts(second)[0] == tower.prompts(first)[0]
    assert first.id.encode() not in second.artifact.patch


def test_going_back_and_forth_between_two_failures_is_repetition(tower):
    goal = tower.run("echo $((LOOPTOWER_ITERATION % 2)) > answer.txt; date +%s%N > noise", limits={"iterations": 9})
    assert tower.decisions(goal) == [FAILED] * 4 + [REPEATED]


def test_passing_on_the_last_allowed_iteration_completes(tower):
    assert tower.decisions(tower.run("true", FIX, limits={"iterations": 2})) == [FAILED, VERIFIED]


def test_quoted_trouble_followed_by_a_hang_is_only_a_limit(tower):
    talk = "echo 'HTTP 429: usage limit reached'; echo 'BLOCKED: rate limit'; sleep 60"
    goal = tower.run(talk, FIX, limits={"silence": "1s"})
    first = tower.receipts(goal)[0]
    assert (first["execution"]["status"], first["remaining"]["iterations"]) == ("limited", 4)
    assert tower.decisions(goal) == [FAILED, VERIFIED]
    assert [item.kind for item in goal.escalations.all()] == ["approval"]


def test_a_crash_after_a_real_fix_completes_with_a_flag(tower):
    [receipt] = tower.receipts(tower.run(f"{FIX}; exit 3"))
    assert (receipt["decision"], receipt["flags"]) == ("complete", ["abnormal_end"])


def test_half_an_edit_that_breaks_nothing_is_unfinished(tower):
    goal = tower.run("echo half > feature.txt; exit 1", "echo whole > feature.txt", files=GREEN)
    assert tower.decisions(goal) == [("continue", "unfinished"), VERIFIED]
    assert tower.receipts(goal)[-1]["flags"] == ["no_regression"]


def test_an_answer_to_an_earlier_item_publishes_nothing(tower):
    goal = tower.run(FIX, "echo 7 > answer.txt", f"{FIX}; echo why > notes.txt")
    first = tower.item(goal)
    tower.answer(goal, "send_back", note="Explain the number.")
    assert tower.decisions(goal) == [VERIFIED, FAILED, VERIFIED]
    assert all("Explain the number." in prompt for prompt in tower.prompts(goal)[1:])
    tower.restart()

    second = tower.item(goal)
    for item_id in (first.pk, second.pk):
        with pytest.raises(Stale):
            inbox.answer(item_id, "approve", version=first.version, by="ben")
    assert tower.item(goal) == second
    tower.answer(goal, "approve")
    assert git(tower.repo, "rev-parse", f"looptower/fix/{goal.id}") == second.artifact.commit != first.artifact.commit


@pytest.mark.parametrize("allow_no_change", [False, True])
def test_a_tree_that_was_sent_back_never_completes(tower, allow_no_change):
    goal = tower.answer(tower.run(FIX, allow_no_change=allow_no_change), "send_back", note="No.")
    assert tower.decisions(goal) == [VERIFIED, ("continue", "no_change"), ("continue", "no_change"), REPEATED]


def test_passing_with_no_change_completes_only_where_allowed(tower):
    goal = tower.run("echo Nothing to do.", files=GREEN, allow_no_change=True)
    assert (goal.state, tower.decisions(goal)) == ("completed", [("complete", "nothing_to_do")])
    assert not goal.escalations.exists()
    strict = tower.run("echo Nothing to do.", name="strict", files=GREEN, limits={"repeats": 2})
    assert tower.decisions(strict) == [("continue", "no_change"), REPEATED]


def test_only_if_failing_starts_an_agent_only_when_the_base_fails(tower):
    loop = tower.loop(FIX, files=GREEN, only_if_failing=True)
    goal = tower.settle(tower.dispatch(loop))
    [receipt] = tower.receipts(goal)
    assert (goal.state, receipt["reason"], receipt["execution"]) == ("completed", "nothing_to_do", None)
    assert (tower.prompts(goal), receipt["checks"][0]["status"]) == ([], "passed")

    commit(tower.repo, {"answer.txt": "0\n"})
    assert tower.decisions(tower.settle(tower.dispatch(loop))) == [VERIFIED]


def test_checks_see_only_the_commit(tower):
    files = {".gitignore": "local.txt\n", "check.sh": "test -f local.txt\n"}
    goal = tower.run(
        "touch local.txt other.txt; sh check.sh && echo It passes here.", files=files, limits={"repeats": 1}
    )
    assert tower.decisions(goal) == [REPEATED]


def test_the_checkout_and_its_setup_last_for_the_goal_and_stay_out_of_the_commit(tower):
    goal = tower.run(
        "echo one >> .tools/log",
        f"grep -q one .tools/log && {{ {FIX}; }}",
        setup='mkdir .tools && echo "$GREETING" > .tools/log',
        env={"GREETING": "hello"},
        checks=[{"name": "tests", "run": 'sh check.sh && test "$(cat .tools/log)" = "$GREETING"'}],
    )
    assert tower.decisions(goal) == [FAILED, VERIFIED]
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt"]


def test_the_base_stays_where_it_was_pinned(tower):
    goal = tower.dispatch(tower.loop("true", FIX))
    base = git(tower.repo, "rev-parse", "HEAD")
    tower.until(lambda: tower.receipts(goal))
    commit(tower.repo, {"later.txt": "x"})
    assert {receipt["artifact"]["base"] for receipt in tower.receipts(tower.settle(goal))} == {base}


@pytest.mark.portable
def test_receipts_form_one_chain_for_the_loop(tower):
    loop = tower.loop("true", FIX)
    goals = [tower.answer(tower.settle(tower.dispatch(loop)), "approve") for _ in range(2)]
    receipts = [receipt for goal in goals for receipt in chain.of_goal(goal.id)]
    assert [receipt.kind for receipt in receipts] == ["iteration", "iteration", "answer"] * 2
    digests = [digest(canonical(receipt.body)) for receipt in receipts]
    assert [receipt.body["previous"] for receipt in receipts] == [None, *digests[:-1]]
    assert all(map(chain.is_intact, receipts))
    receipts[1].text = receipts[1].text.replace("verified", "forged")
    assert not chain.is_intact(receipts[1])


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([{"input_tokens": 1200, "output_tokens": 80, "cost": 0.01}] * 2, (2560, "0.02", "reported")),
        ([{"input_tokens": 1200, "output_tokens": 80, "cost": 0}], (1280, None, "unknown")),
        ([], (None, None, "unknown")),
    ],
)
def test_usage_is_what_was_reported_and_unknown_is_not_zero(tower, reports, expected):
    lines = "".join(f"echo '{json.dumps({'looptower': 'usage'} | report)}'; " for report in reports)
    usage = tower.receipts(tower.run(lines + FIX))[0]["usage"]
    assert (usage["tokens"], usage["cost"], usage["cost_source"]) == expected


def test_goals_beyond_a_loops_concurrency_wait_in_the_open(tower):
    gate = tower.folder / "gate"
    loop = tower.loop(f"until test -e {gate}; do sleep 0.05; done; {FIX}", concurrency=2)
    goals = [tower.dispatch(loop) for _ in range(3)]
    waiting = tower.settle(goals[2], ["waiting"])
    assert (waiting.reason, loop.goals.filter(state="running").count()) == ("concurrency", 2)
    gate.touch()
    assert [tower.settle(goal).state for goal in goals] == ["awaiting_approval"] * 3


def test_publish_none_completes_without_a_branch(tower):
    goal = tower.answer(tower.run(FIX, publish="none"), "approve")
    assert (goal.state, git(tower.repo, "branch", "--format=%(refname:short)")) == ("completed", "main")
