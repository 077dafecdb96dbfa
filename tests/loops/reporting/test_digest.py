"""What the digest and the budgets page count as published, accepted, blocked and held. Agents are scripts."""

from datetime import timedelta

import pytest
from django.utils import timezone

from loops.budgets import daily_totals, ledger
from loops.engine import autonomy
from loops.models import Execution, Goal
from tests.loops.budgets.test_budgets import spends
from tests.loops.cycle.prompt.support import REPORTS, writes
from tests.loops.views.reading import words
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]


@pytest.mark.parametrize(
    ("script", "keys"), [(FIX, {"publish": "none"}), (writes("REPORT", "Findings"), REPORTS | {"publish": "notice"})]
)
def test_a_result_that_went_nowhere_is_accepted_but_not_published(tower, operator, script, keys):
    tower.answer(tower.run(script, text="Kept here", **keys), "approve")
    shown = words(operator.get("/away/"))
    assert "Published0" in shown and "Accepted, with nothing to publish Approved Kept here" in shown


def test_cost_per_accepted_result_counts_unaided_results_too(tower, operator):
    loop = tower.loop(f"{spends(0.3)}; {FIX}", publish="none")
    tower.answer(tower.settle(tower.dispatch(loop)), "approve")
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    assert tower.settle(tower.dispatch(loop)).state == "completed"
    assert "fix2 $0.30" in words(operator.get("/budgets/"))
    shown = words(operator.get("/away/"))
    assert "Accepted unaided" in shown and "Published unaided" not in shown


def test_three_cents_left_are_used_up_and_the_digest_lists_what_is_held_or_blocked(clock, tower, operator):
    loop = tower.loop(f"{spends(0.97)}; echo BLOCKED: Which rate?", budget={"month": {"cost": 1}})
    tower.settle(tower.dispatch(loop, "Asks a question"))
    tower.settle(tower.dispatch(loop, "Has no money"), ["waiting"])
    budgets = words(operator.get("/budgets/"))
    assert "Used up 1 waiting" in budgets and "$0.03 left, too little for a run" in budgets and "Near a" not in budgets
    # They are listed for as long as they are held, and not only in the digest of the night when that began.
    for _ in range(2):
        shown = words(operator.get("/away/"))
        assert "1 blocked 1 held" in shown
        assert "Blocked Asks a question" in shown and "Held by a budget Has no money" in shown
        clock.shift(timedelta(hours=20))


def test_the_installations_budget_is_used_up_when_it_holds_goals_of_a_loop_with_room(tower, operator):
    ledger.set_installation_allowances({"day": {"cost": 1}})
    loop = tower.answer(tower.run(f"{spends(0.97)}; {FIX}"), "approve").loop
    tower.settle(tower.dispatch(loop), ["waiting"])
    shown = words(operator.get("/budgets/"))
    assert "The installation Used up" in shown and "fix Within limits 1 waiting" in shown
    assert "Held by a budget fix" in words(operator.get("/loops/"))


def test_a_budget_that_holds_only_a_goal_with_raised_limits_is_used_up(tower, operator):
    goal = tower.run(f"{spends(0.97)}; echo BLOCKED: More?", limits={"cost": "0.20"}, budget={"day": {"cost": 1}})
    assert "fix Near a limit" in words(operator.get("/budgets/"))
    Goal.objects.update(state="queued", raised_limits={"cost": "5.00"})
    assert tower.settle(goal, ["waiting"]).reason == "budget"
    assert "fix Used up" in words(operator.get("/budgets/"))


@pytest.mark.parametrize(
    ("spent", "reserved", "shortage"), [(94, 0, ""), (96, 0, "used_up"), (50, 46, "reserved"), (96, 2, "used_up")]
)
def test_a_limit_is_only_called_reserved_if_freeing_the_reservations_would_help(spent, reserved, shortage):
    assert ledger.Line("tokens", 100, spent, reserved).shortage(wanted=1000) == shortage


def test_an_agent_that_never_started_is_no_run_of_unknown_cost(tower):
    tower.run(FIX)
    assert daily_totals.sum_spend().unknown == 1
    Execution.objects.update(ended_with=Execution.objects.get().ended_with | {"started": False})
    api = tower.api("viewer")
    assert daily_totals.sum_spend().runs == 0 and "runs_total{" not in api.get("/api/metrics").text
    assert len(api.get("/api/spend.csv").getvalue().splitlines()) == 1


def test_an_archived_loop_keeps_its_spend_and_leaves_the_lists(tower, operator):
    loop = tower.answer(tower.run(f"{spends(0.97)}; {FIX}", budget={"day": {"cost": 1}}), "approve").loop
    tower.loop(FIX, name="other")
    loop.archived_at = timezone.now()
    loop.save()
    live, archived = (words(operator.get(path)) for path in ("/loops/", "/loops/?archived=1"))
    assert "Idle other" in live and "1 archived" in live and " fix " not in live
    assert "Archived fix" in archived and "other" not in archived
    budgets = words(operator.get("/budgets/"))
    assert "Used up" not in budgets and "Money today $0.97" in budgets and "fix1 $0.97" in budgets
    assert "Published1" in words(operator.get("/away/"))
