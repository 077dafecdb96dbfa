"""Budgets and retries. Agents are scripts that print usage lines."""

import json
from datetime import UTC, datetime

import pytest
import time_machine

from harnesses import control
from loops.budgets import ledger
from loops.errors import Refused
from loops.goals import inbox
from loops.models import Execution, Goal
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

FAILED, VERIFIED, BUDGET = ("continue", "checks_failed"), ("complete", "verified"), ("escalate", "budget")


def says(signal="usage", **fields):
    return f"echo '{json.dumps({'looptower': signal} | fields)}'"


def spends(cost):
    return says(input_tokens=100, output_tokens=0, cost=cost)


def money(loop):
    [line] = [line for line in next(ledger.limited_scopes(loop)).lines if line.name == "cost"]
    return line.spent / 1e6, line.reserved / 1e6


@pytest.mark.parametrize("limit", [{"cost": "0.50"}, {"tokens": 500}])
def test_endless_spending_is_cut_off_and_needs_a_higher_limit(tower, limit):
    goal = tower.run(f"echo half > notes; while true; do {spends(0.1)}; sleep 0.2; done", FIX, limits=limit)
    [receipt] = tower.receipts(goal)
    assert (receipt["execution"]["status"], tower.item(goal).kind) == ("limited", "budget")
    assert receipt["usage"]["cost"] in ("0.50", "0.60")
    assert b"half" in goal.artifact.patch
    with pytest.raises(Refused, match=next(iter(limit))):
        tower.answer(goal, "continue")
    assert tower.decisions(tower.answer(goal, "continue", limits={"cost": 2, "tokens": "5k"})) == [BUDGET, VERIFIED]


@pytest.mark.parametrize(
    ("model", "fields", "cost", "source"),
    [("", {"cost": 0}, None, "unknown"), ("", {}, None, "unknown"), ("claude-haiku-4-5", {}, "2.00", "estimated")],
)
def test_unpriced_usage_is_never_zero_and_the_goal_finishes(tower, model, fields, cost, source):
    usage = f"{says(input_tokens=2_000_000, output_tokens=0, **fields)}; echo $LOOPTOWER_ITERATION > answer.txt"
    tower.harness(usage, usage, f"{usage}; {FIX}", model=model)
    receipts = tower.receipts(tower.run())
    assert [(each["usage"]["cost"], each["usage"]["cost_source"]) for each in receipts] == [(cost, source)] * 3
    assert [each["remaining"]["cost"] for each in receipts] == ["8.00", "6.00", "4.00"]
    assert receipts[-1]["decision"] == "complete"


def test_a_job_has_the_rates_of_the_harnesss_model_and_of_those_that_it_used_before(tower, monkeypatch):
    jobs, start = [], control.start
    monkeypatch.setattr(control, "start", lambda folder, job: (jobs.append(job), start(folder, job)))
    tower.harness(says(input_tokens=1000, model="gpt-5"), FIX, model="claude-haiku-4-5")
    tower.run()
    assert [sorted(job.rates) for job in jobs] == [["claude-haiku-4-5"], ["claude-haiku-4-5", "gpt-5"]]
    assert all(jobs[-1].rates.values())


def test_flat_billing_shows_money_and_counts_none(tower):
    tower.harness(spends(7), f"{spends(7)}; {FIX}", billing="flat")
    goal = tower.run(limits={"cost": 1}, budget={"day": {"cost": 1}})
    assert tower.decisions(goal) == [FAILED, VERIFIED]
    assert (tower.receipts(goal)[-1]["usage"]["cost"], money(goal.loop)) == ("7.00", (0, 0))


def test_a_claim_reserves_and_a_settlement_books_to_the_day_of_the_claim(tower):
    gate = tower.folder / "gate"
    script = f"{spends(0.4)}; until test -e {gate}; do sleep 0.05; done; {FIX}"
    loop = tower.loop(script, concurrency=9, limits={"cost": 1}, budget={"day": {"cost": "1.50"}})
    with time_machine.travel(datetime(2031, 1, 31, 23, tzinfo=UTC)) as clock:
        goals = [tower.dispatch(loop) for _ in range(3)]
        assert "reserved by goals" in tower.settle(goals[2], ["waiting"]).detail
        assert money(loop) == (0, 1.5)
        assert [goal.iterations.get().reserved_cost for goal in goals[:2]] == [1_000_000, 500_000]
        clock.shift(7200)
        gate.touch()
        assert [tower.settle(goal).state for goal in goals] == ["awaiting_approval"] * 3
        assert money(loop) == (0.4, 0)


@pytest.mark.parametrize("limit", [{"iterations": 1}, {"cost": 0.41}, {"tokens": 102}])
def test_the_installations_budget_holds_every_loop_until_it_is_raised(tower, limit):
    api = tower.api()
    assert api.put("/api/budget", {"month": limit}).status_code == 200
    tower.run(f"{spends(0.4)}; {FIX}")
    goal = tower.settle(tower.dispatch(tower.loop(FIX, name="other")), ["waiting"])
    assert (goal.reason, "used up until" in goal.detail, goal.iterations.count()) == ("budget", True, 0)
    assert api.put("/api/budget", {"day": {"cost": 0}}).status_code == 422
    api.put("/api/budget", {})
    assert tower.settle(goal).state == "awaiting_approval"


def test_a_reviewer_draws_on_the_goals_money_and_only_it_is_repeated(tower):
    tower.harness(f"{spends(0.3)}; sleep 1; echo VERDICT: pass", name="critic")
    checks = [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "critic"}]
    goal = tower.run(f"{spends(0.8)}; {FIX}", checks=checks, limits={"cost": 1, "iterations": 1})
    assert (tower.decisions(goal), tower.receipts(goal)[0]["usage"]["cost"]) == ([BUDGET], "1.10")
    goal = tower.answer(goal, "continue", limits={"cost": 2})
    assert (tower.decisions(goal)[-1], tower.receipts(goal)[-1]["remaining"]["cost"]) == (VERIFIED, "0.60")
    assert len(tower.prompts(goal)) == 1


def test_loops_take_turns_on_a_full_harness(tower):
    tower.harness(FIX, capacity=1)
    busy, quiet = (tower.loop(name=name, concurrency=5) for name in ("busy", "quiet"))
    goals = [tower.dispatch(loop) for loop in (busy, busy, busy, quiet, quiet)]
    for goal in goals:
        tower.settle(goal)
    runs = list(Execution.objects.order_by("started_at"))
    assert [run.iteration.goal.loop.name for run in runs] == ["busy", "quiet", "busy", "quiet", "busy"]
    assert all(one.ended_at <= other.started_at for one, other in zip(runs, runs[1:], strict=False))  # noqa: RUF007


@pytest.mark.parametrize("concurrency", [1, 5])
def test_refused_credentials_make_one_item_and_blame_no_goal(tower, concurrency):
    loop = tower.loop(says("credentials_refused"), concurrency=concurrency)
    goals = [tower.dispatch(loop) for _ in range(5)]
    tower.until(lambda: Goal.objects.filter(state="waiting", reason="harness_held").count() == 4 and inbox.open_items())
    [item] = inbox.open_items()
    assert item.kind == "error"
    tower.harness(FIX, name="scripted-fix")
    tower.answer(item.goal, "continue")
    assert [tower.receipts(tower.settle(goal))[-1]["remaining"]["iterations"] for goal in goals] == [4] * 5


@pytest.mark.parametrize(
    ("first", "runs"),
    [("true", 3), (says("rate_limited", retry_after=0.01), 7), (says("rate_limited", retry_after=9000), 1)],
)
def test_the_fallback_takes_over_from_a_stuck_or_unavailable_harness(tower, first, runs):
    tower.harness(FIX, name="second")
    receipts = tower.receipts(tower.run(first, fallback="second"))
    assert [each["execution"]["harness"] for each in receipts] == ["scripted-fix"] * runs + ["second"]
    assert (receipts[-2]["handover"], receipts[-1]["decision"]) == ("second", "complete")


def test_a_stuck_fallback_stops_the_goal(tower):
    tower.harness("true", name="second")
    goal = tower.run("true", fallback="second", limits={"repeats": 2})
    assert tower.decisions(goal) == [FAILED] * 3 + [("stop", "repeated_failure")]
