"""An item's buttons, figures and verdict say what is so."""

import shlex
import subprocess

import pytest

from tests.loops.cycle.prompt.support import REPORTS, writes
from tests.loops.views.reading import HTMX, answer, next_request, words
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.slow


def test_an_approved_result_says_where_it_went_and_its_commands_get_it(tower, operator, approval, tmp_path):
    branch, commit = f"looptower/fix/{approval.goal_id}", approval.artifact.commit
    git(tmp_path, "clone", "-q", str(tower.repo), "clone")
    confirmation = operator.get(answer(operator, approval, "approve").url)
    assert f"It goes to the branch {branch} of {tower.repo}." in words(confirmation)
    tower.settle(approval.goal)

    fetch = f"git fetch {shlex.quote(str(tower.repo))} {branch} && git switch --detach {commit[:10]}"
    for page in (approval, approval.goal):
        shown = words(operator.get(page.get_absolute_url()))
        assert f"Repository {tower.repo} Branch {branch} got the commit {commit[:10]}" in shown and fetch in shown
    subprocess.run(["sh", "-c", fetch], cwd=tmp_path / "clone", check=True, capture_output=True)
    assert git(tmp_path / "clone", "rev-parse", "HEAD") == commit


def test_an_approval_that_meets_a_moved_branch_says_so_before_and_after(tower, operator):
    goal = tower.run(FIX, publish="push")
    item = tower.item(goal)
    git(tower.repo, "commit", "-q", "--allow-empty", "-m", "Move on")
    git(tower.repo, "switch", "-q", "--detach")
    assert "If that branch has moved, the work is merged onto it" in words(operator.get(item.get_absolute_url()))

    assert tower.answer(goal, "approve").state == "awaiting_approval"
    shown = words(operator.get(item.get_absolute_url()))
    assert "Not pushed The branch main had moved, so this work was merged onto it" in shown
    assert "did not finish" not in shown


def test_a_report_with_no_receiver_is_not_offered_for_sending(tower, operator):
    item = tower.item(tower.run(writes("REPORT", "# Findings\n"), **REPORTS))
    shown = words(operator.get(item.get_absolute_url()))
    assert "Approve Completes the goal. The loop has nobody to notify" in shown and "Approve and send" not in shown

    tower.loop(harness="scripted-fix", notify="chat", **REPORTS)
    shown = words(operator.get(item.get_absolute_url()))
    assert "Approve and send Exactly this report goes as a notice to chat. Nothing reaches chat until" in shown

    tower.loop(harness="scripted-fix", **REPORTS)
    goal = tower.answer(item.goal, "approve")
    assert (goal.reason, goal.published.publication.mode) == ("approved", "none")


def test_work_left_unchanged_after_a_send_back_says_why_it_stopped(tower, operator):
    goal = tower.run(FIX, "echo It is right as it is.", limits={"iterations": 9, "repeats": 2})
    item = tower.item(tower.answer(goal, "send_back", note="Add a comment."))
    shown = words(operator.get(item.get_absolute_url()))
    assert "Why it stopped No change The agent left exactly the work that ada sent back." in shown
    assert "The note was Add a comment. It claimed It is right as it is." in shown
    assert not any(untrue in shown for untrue in ("The strongest evidence", "No flags", "Failing checks"))
    assert "Failing checks" not in words(operator.get(goal.get_absolute_url()))
    left = 9 - goal.iterations.count()
    assert f"Let the agent go on The agent goes on from its last work. It may take up to {left} more" in shown


def test_a_limit_below_what_was_used_gives_both_numbers_and_errors_name_their_fields(tower, operator, visitor):
    item = tower.item(tower.run("echo $LOOPTOWER_ITERATION > answer.txt", limits={"iterations": 3}))
    shown = words(answer(operator, item, "continue", iterations="2"))
    assert "The goal has used 3 iterations against a limit of 2. Give higher limits for iterations." in shown

    shown = words(answer(operator, item, "continue", iterations="0", time="5", tokens="x", cost="-1"))
    assert all(f"New limit for {name}: " in shown for name in ("iterations", "time", "tokens", "cost"))
    assert "limits." not in shown.partition("New limit for iterations: ")[2][:400]
    shown = words(visitor("admin").post("/budgets/set/", {"day_cost": "lots", "month_time": "5"}))
    assert "Money a day: " in shown and "Working time a month: " in shown and "budget.day" not in shown


def test_the_inboxs_rows_follow_other_operators_answers_and_wait_for_new_items(tower, operator, approval):
    other = tower.item(tower.run(FIX, name="other", text="The other goal"))
    address = next_request(operator.get("/"), "/inbox/rows/")
    tower.answer(approval.goal, "stop")
    tower.run(FIX, name="late", text="The late goal")
    rows = operator.get(address, headers=HTMX)
    assert rows.text.count("data-row") == 1 and "The other goal" in words(rows)
    tower.answer(other.goal, "stop")
    assert operator.get(address, headers=HTMX)["HX-Refresh"] == "true"


def test_the_inbox_marks_flagged_work_and_no_other(tower, operator):
    tower.run(FIX, name="mends")
    assert "no regression" not in words(operator.get("/"))
    tower.run("echo a > notes.txt", name="idles", checks=[{"name": "tests", "run": "true"}])
    assert words(operator.get("/")).count("no regression") == 1
