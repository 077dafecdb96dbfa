"""The states in the list of loops, and a preflight's headline. GitHub is a test double."""

from datetime import timedelta

import pytest

from loops.goals import goal_actions
from loops.installation import heartbeats, pauses, secrets
from loops.models import Notice
from tests.loops.triggers.support import hooked, outcomes, post, promoted, signed
from tests.loops.views.reading import words
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]

NEEDS_A_KEY = {"secrets": {"KEY": "key"}, "notify": ["chat"]}


def test_a_schedule_that_fails_its_preflight_is_first_and_is_told_once_until_it_is_mended(clock, tower, operator):
    def fire():
        clock.shift(timedelta(hours=1))
        return outcomes(tower)[-1]

    def told():
        return list(Notice.objects.filter(path="/loops/nightly/firings/").values_list("text", flat=True))

    tower.run(FIX, name="asks")
    trigger = {"name": "hourly", "cron": "0 * * * *", "overlap": "queue"}
    promoted(tower, trigger, name="nightly", **NEEDS_A_KEY)
    assert [fire() for _ in range(3)] == ["failed_preflight"] * 3
    shown = words(operator.get("/loops/"))
    assert shown.index("Preflight failed nightly") < shown.index("secret set key") < shown.index("1 in the inbox asks")
    assert ["secret set key" in text for text in told()] == [True]

    secrets.store("key", "a value of some length")
    assert fire() == "started" and "Preflight failed" not in words(operator.get("/loops/"))
    tower.loop(FIX, name="nightly", triggers=[trigger], **NEEDS_A_KEY | {"secrets": {"KEY": "other"}})
    assert [fire() for _ in range(2)] == ["failed_preflight"] * 2 and len(told()) == 2


def test_other_skips_do_not_hide_a_webhooks_failure_and_a_later_goal_clears_it(tower, operator):
    loop = hooked(tower, loop=NEEDS_A_KEY, event=["push"])
    post(*signed("github", {"n": 1}))
    post(*signed("github", {"n": 2}, event="star"))
    assert outcomes(tower) == ["failed_preflight", "no_match"]
    assert "Preflight failed fix" in words(operator.get("/loops/"))
    secrets.store("key", "a value of some length")
    tower.dispatch(loop)
    assert "Queued fix" in words(operator.get("/loops/"))


def test_a_loop_with_an_inbox_item_says_why_and_not_what_a_later_goal_did(tower, operator):
    goal = tower.run(FIX)
    goal_actions.cancel(tower.dispatch(goal.loop).id, by="ada")
    shown = words(operator.get("/loops/"))
    assert "1 in the inbox fix" in shown and "went from failing to passing" in shown and "Cancelled" not in shown


def test_no_loop_is_idle_or_about_to_fire_while_everything_is_stopped(tower, operator):
    promoted(tower, {"name": "daily", "every": "1d"})
    pauses.set_paused(None, True, by="ada")
    shown = words(operator.get("/loops/"))
    assert "Paused fix" in shown and "only recorded" in shown


@pytest.mark.parametrize(
    ("keys", "has_workers", "headline", "status"),
    [
        ({}, True, "A goal that you type can start.", 202),
        ({}, False, "A goal that you type is accepted, and then waits.", 202),
        ({"publish": "comment"}, True, "This loop does not accept a goal that you type.", 409),
        ({"secrets": {"KEY": "key"}}, True, "No goal can start until this is fixed.", 409),
    ],
)
def test_the_headline_of_a_failed_queue_gate_says_what_a_dispatch_does(
    tower, github, operator, keys, has_workers, headline, status
):
    github.loop(level="manual", queue={"project": "acme/no-such-project"}, **keys)
    if has_workers:
        heartbeats.record_tick()
        verify = heartbeats.HeartbeatWriter("verify")
    api = tower.api("operator")
    report = api.post("/api/loops/fix/preflight").json()
    assert "failed" in [gate["status"] for gate in report["gates"] if gate["name"] == "queue"]
    assert report["headline"].endswith(headline)
    assert report["headline"] in words(operator.post("/loops/fix/preflight/", follow=True))
    assert api.post("/api/loops/fix/dispatch", {"goal": "Typed."}).status_code == status
    if has_workers:
        verify.end()
