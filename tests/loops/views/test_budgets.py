"""Budgets and recovery on the pages. Agents are scripts that print usage lines."""

import pytest
from django.utils import timezone

from loops.budgets import ledger
from loops.budgets.daily_totals import Spend
from loops.goals import inbox
from loops.models import Execution, Goal
from receipts import chain, events
from tests.loops.budgets.test_budgets import says, spends
from tests.loops.views.reading import answer, field, words
from tests.loops.worker.test_recovery import another_host, ticks, working
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

MARKUP = '"><img src=x onerror=alert(1)>'


def test_money_is_told_apart_and_the_bars_agree_with_the_ledger(tower, operator):
    tower.answer(tower.run(spends(0.25), f"{spends(0.5)}; {FIX}", name="paid"), "approve")
    tower.answer(tower.run(FIX, name="silent"), "approve")
    tower.harness(f"{spends(7)}; {FIX}", name="plan", billing="flat")
    tower.run(name="flat", harness="plan")
    tower.harness(f"{says(input_tokens=2_000_000, output_tokens=0)}; {FIX}", name="priced", model="claude-haiku-4-5")
    loop = tower.run(name="guess", harness="priced", budget={"day": {"cost": 2}, "month": {"time": "1h"}}).loop
    held = tower.settle(tower.dispatch(loop, MARKUP), ["waiting"])
    running = working(tower)

    page = operator.get("/budgets/")
    shown = words(page)
    assert page.context["report"].total == Spend(750_000, 2_000_000, 7_000_000, unknown=1, runs=5)
    assert "paid1 $0.75" in shown and "silent1 unknown" in shown
    assert "1 goal is held" in shown and "$2.00 for unknown usage" in shown and "$10.00 reserved $40.00 left" in shown
    assert "scripted-fix 1 of 4 in use" in shown
    assert "<img src=x" not in page.text and " style=" not in page.text
    assert (page.context["accounts"][0].loop, page.context["accounts"][0].status) == (loop, "used_up")
    for account in page.context["accounts"]:
        scopes = ledger.limited_scopes(account.loop)
        lines = {(each.period, line) for each in scopes for line in each.lines if line.limit}
        assert {(bar.period, bar.line) for bar in account.bars} == lines
    assert operator.get("/budgets/?by=harness").context["report"].rows[0].name == "plan"
    assert operator.get("/budgets/?by=colour").status_code == 422
    assert "Held by a budget" in words(operator.get(held.get_absolute_url()))
    (tower.folder / "gate").touch()
    tower.settle(running)


def test_only_an_admin_sets_the_budget_and_a_mistake_loses_nothing(visitor, operator):
    admin, typed = visitor("admin"), {"day_cost": "12.50", "month_time": "100h"}
    assert field(operator.get("/budgets/"), "day_cost") is None
    assert operator.post("/budgets/set/", typed).status_code == 403
    refused = admin.post("/budgets/set/", typed | {"day_tokens": MARKUP})
    assert (refused.status_code, field(refused, "day_cost"), field(refused, "day_tokens")) == (422, "12.50", MARKUP)
    assert "<img src=x" not in refused.text and ledger.installation_allowances().day.cost is None
    saved = admin.post("/budgets/set/", typed, follow=True)
    assert "$0.00 of $12.50" in words(saved)
    admin.post("/budgets/set/", {name: field(saved, name) for name in typed})
    assert ledger.installation_allowances().month.time == 360_000


def test_the_suggested_limit_lets_only_the_review_run_again(tower, operator):
    tower.harness(f"{spends(0.3)}; sleep 1; echo VERDICT: pass", name="critic")
    checks = [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "critic"}]
    goal = tower.run(f"{spends(0.8)}; {FIX}", checks=checks, limits={"cost": 1, "iterations": 1})
    page = operator.get(tower.item(goal).get_absolute_url())
    assert (field(page, "cost"), field(page, "iterations")) == ("2.10", None)
    assert "Only the review is left" in words(page) and "Review again" in words(page)
    answer(operator, tower.item(goal), "continue", cost="2.10")
    assert (tower.settle(goal).state, len(tower.prompts(goal))) == ("awaiting_approval", 1)
    assert "cost became $2.10" in words(operator.get(f"/receipts/{chain.of_goal(goal.id).get(kind='answer').id}/"))


def test_an_uncertain_item_gives_the_facts_and_limits_that_work(tower, operator, settings):
    goal, host = working(tower, spends(0.25)), settings.HOST
    stream = events.after(goal.iterations.get().id)
    tower.until(stream.filter(kind="usage").exists)
    with another_host(tower, settings):
        ticks(tower)
        assert "Host is silent" in words(operator.get(goal.get_absolute_url()))
        Execution.objects.update(deadline=timezone.now())
        ticks(tower, 1)
        item = tower.item(tower.settle(goal))
        page = operator.get(item.get_absolute_url())
        for fact in (f"Host{host}", "100 tokens in, 0 out, $0.25", "Stays booked $10.00, 20M tokens"):
            assert fact in words(page)
        answer(operator, item, "continue", cost=field(page, "cost"), tokens=field(page, "tokens"))
        assert tower.settle(goal).state == "awaiting_approval"
    tower.until(stream.filter(kind="late_result").exists)
    assert "The lost host came back" in words(operator.get(goal.get_absolute_url(), {"iteration": 1}))
    receipt = words(operator.get(f"/receipts/{chain.of_goal(goal.id).first().id}/"))
    assert "Reconciled." in receipt and "Costunknown $10.00 booked" in receipt


def test_refused_credentials_count_the_goals_that_wait(tower, operator):
    loop = tower.loop(says("credentials_refused"))
    for _ in range(3):
        tower.dispatch(loop)
    tower.until(lambda: Goal.objects.filter(reason="harness_held").count() == 2)
    assert "2 other goals wait" in words(operator.get(inbox.open_items().get().get_absolute_url()))
    assert "Credentials refused" in words(operator.get("/budgets/"))
