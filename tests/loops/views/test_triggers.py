"""The pages for triggers, preflight, autonomy and pausing. Agents are scripts, and senders are doubles."""

import json
from datetime import UTC, datetime

import pytest

from loops.api import hooks
from loops.engine import autonomy
from loops.installation import pauses
from loops.models import Firing, Goal, Trigger
from receipts import chain
from tests.loops.triggers.support import hooked, outcomes, post, signed
from tests.loops.views.reading import HTMX, field, words
from tests.loops.views.test_every_page import MARKUP
from tests.support.tower import FIX

TRY = "/loops/fix/triggers/try/"


@pytest.fixture(autouse=True)
def no_wait_for_a_worker(monkeypatch):
    monkeypatch.setattr(hooks, "OUTCOME_WAIT_SECONDS", 0)


def test_a_schedule_shows_five_times_in_its_zone_from_the_stored_one(tower, operator):
    tower.loop(FIX, triggers=[{"name": "nightly", "cron": "30 2 * * *", "timezone": "Europe/Berlin"}])
    Trigger.objects.update(next_fire_at=datetime(2099, 3, 27, 1, 30, tzinfo=UTC))
    shown = words(operator.get("/loops/fix/triggers/"))
    for part in ["At 02:30", "27 Mar 2099, 02:30 CET", "29 Mar 2099, 03:00 CEST", "31 Mar 2099", "the clocks in"]:
        assert part in shown
    assert "1 Apr 2099" not in shown and "only recorded" in shown
    assert "next fire in" in words(operator.get("/loops/"))


def test_a_hostile_delivery_stays_bounded_text_wherever_it_is_shown(tower, operator, visitor):
    hooked(tower, key="{{ trigger.payload.id }}", match={"items": "yes"})
    post(*signed("github", {"items": MARKUP}, event=MARKUP))
    post(*signed("github", {"items": "yes", "id": MARKUP, "long": "x" * 300_000}))
    post(*signed("github", {}, secret="another"))
    assert "Waiting for a worker" in words(operator.get("/loops/fix/firings/?outcome=pending"))
    assert outcomes(tower) == ["no_match", "started"]
    goal = tower.settle(Goal.objects.get())
    urls = ["/loops/fix/triggers/", "/loops/fix/firings/", goal.get_absolute_url(), tower.item(goal).get_absolute_url()]
    urls += [f"/receipts/{chain.of_goal(goal.id).get().id}/", *(f"/firings/{it.pk}/" for it in Firing.objects.all())]
    for url in urls:
        page = operator.get(url).text
        assert "&lt;img src=x" in page and "<img src=x" not in page and len(page) < 100_000, url
    shown = words(visitor("viewer").get(urls[0]))
    for part in ["http://testserver/hooks/fix/hook", "The secret is stored", "header does not match", goal.id]:
        assert part in shown
    assert "Try a payload" not in shown
    assert goal.id not in words(operator.get("/loops/fix/firings/?outcome=skipped&trigger=hook"))
    assert operator.get("/loops/fix/firings/?trigger=%00").status_code == 422


def test_trying_a_payload_says_what_would_happen_and_stores_nothing(tower, operator):
    hooked(tower, event="issues.opened", loop={"body": "Mend {{ trigger.payload.title }}"})
    form = {"trigger": "hook", "event": "issues", "payload": json.dumps({"action": "opened", "title": MARKUP})}
    response = operator.post(TRY, form)
    assert "It would start a goal" in words(response) and "Mend &lt;img" in response.text
    assert "No match: the event is 'push'" in words(operator.post(TRY, form | {"event": "push"}))
    response = operator.post(TRY, form | {"payload": f"</textarea>{MARKUP}"})
    assert (response.status_code, field(response, "payload")) == (422, f"</textarea>{MARKUP}")
    assert not Firing.objects.exists() and not Goal.objects.exists()


def test_a_preflight_puts_a_failed_gate_first_with_its_remedy(tower, operator):
    tower.loop(FIX, triggers=[{"name": "hook", "webhook": "linear", "secret": "absent"}])
    shown = words(operator.post("/loops/fix/preflight/", follow=True))
    assert shown.index("Not ready") < shown.index("looptower secret set absent") < shown.index("can be read")


def test_a_pause_and_the_switch_hold_a_goal_until_they_are_undone(tower, operator, visitor):
    loop = tower.loop(FIX)
    assert operator.post("/loops/fix/pause/", {"next": "//elsewhere.example/"}).url == "/loops/fix/"
    goal = tower.settle(tower.dispatch(loop), ["waiting"])
    assert "ben paused this loop" in words(operator.get(goal.get_absolute_url()))
    assert "Paused fix Manual" in words(operator.get("/loops/"))
    operator.post("/stop/")
    operator.post("/loops/fix/resume/")
    assert "Resume all" in words(operator.get("/status/", headers=HTMX))
    assert "ben stopped everything" in words(visitor("admin").get("/admin/"))
    shown = words(visitor("viewer").get("/budgets/"))
    assert "ben stopped everything" in shown and "Resume all" not in shown
    assert operator.post("/resume/", {"next": "/budgets/"}).url == "/budgets/"
    assert not pauses.stopped_by() and tower.settle(goal).state == "awaiting_approval"


def test_an_autonomous_loop_says_why_it_asks_and_only_an_admin_sets_its_level(tower, operator, monkeypatch):
    monkeypatch.setattr(autonomy, "ONE_SAMPLE_IN", 2)
    loop = tower.loop(FIX, branch="main")
    autonomy.change(loop, "autonomous", by="ada", reason=MARKUP)
    for why in ("default branch", "sample"):
        goal = tower.settle(tower.dispatch(loop))
        assert why in words(operator.get(tower.item(goal).get_absolute_url()))
        receipt = words(operator.get(f"/receipts/{chain.of_goal(goal.id).get().id}/"))
        assert why in receipt.partition("Held back for a person")[2] and "Looptower, unaided" not in receipt
    assert operator.post("/loops/fix/autonomy/set/", {"level": "manual"}).status_code == 403
    assert "&lt;img src=x" in operator.get("/loops/fix/autonomy/").text
