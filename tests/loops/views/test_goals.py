import re

import time_machine
from django.utils import timezone

from loops.goals import goal_actions
from tests.loops.views.reading import HTMX, field, next_request, words
from tests.support.tower import FIX


def test_goals_are_paged_and_their_counts_filter_them(tower, operator):
    loop = tower.loop(FIX)
    for _ in range(51):
        loop.goals.create(title="Still queued")
    loop.goals.create(title="Given up", state="stopped")
    assert "All 52 Queued 51 Stopped 1" in words(operator.get("/goals/"))
    assert "?state=queued&amp;page=2" in operator.get("/goals/?state=queued").text
    last = words(operator.get("/goals/?state=queued&page=2"))
    assert last.count("Still queued") == 1 and "Given up" not in last
    assert operator.get("/goals/?state=happy").status_code == 422


def test_a_finished_goal_shows_its_whole_story_and_stops_polling(tower, operator, approval):
    goal = tower.answer(approval.goal, "approve", note="Looks right")
    response = operator.get(goal.get_absolute_url())
    story = [f"Published to the branch looptower/fix/{goal.id}", "ada dispatched", "Iteration 1"]
    story += ["The agent claimed: All done.", "Iteration 2"]
    story += ["cost unknown", "ada approved", "Looks right", "Fixed it."]
    assert re.search(".*".join(story), words(response))
    assert next_request(response, goal.id) is None


def test_a_poll_brings_nothing_until_the_goal_changes(tower, operator):
    goal = tower.dispatch(tower.loop(FIX))
    with time_machine.travel(timezone.now(), tick=False):
        first = operator.get(goal.get_absolute_url(), headers=HTMX)
        seen = HTMX | {"Seen-Version": re.search(r'"Seen-Version": "(\w+)"', first.text)[1]}
        assert operator.get(goal.get_absolute_url(), headers=seen).status_code == 204
    tower.settle(goal)
    assert "Awaiting approval" in words(operator.get(goal.get_absolute_url(), headers=seen))


def test_a_long_goal_is_shown_in_part_and_says_so(tower, operator):
    text = "word " * 400_000
    goal = tower.dispatch(tower.loop(FIX), text)
    response = operator.get(goal.get_absolute_url())
    assert len(response.content) < 50_000 and "1,980,000 more characters are not shown" in response.text
    assert operator.get(f"/goals/{goal.id}/text/").text == text


def test_revising_saves_one_revision_however_often_it_is_sent(tower, operator):
    goal = tower.dispatch(tower.loop(FIX))
    url = f"/goals/{goal.id}/revise/"
    form = {"revision": field(operator.get(url), "revision"), "text": "One\r\nTwo"}
    assert "ben revised the goal" in words(operator.post(url, form, follow=True))
    assert operator.post(url, form).status_code == 409
    assert [each.text for each in goal.revisions.order_by("number")] == ["Make the check pass.", "One\nTwo"]


def test_a_stale_or_empty_revision_is_refused_and_loses_nothing(tower, operator):
    goal = tower.dispatch(tower.loop(FIX))
    url = f"/goals/{goal.id}/revise/"
    assert operator.post(url, {"revision": 1, "text": " "}).status_code == 422
    goal_actions.revise(goal.id, "What Ada wants", by="ada")
    response = operator.post(url, {"revision": 1, "text": "What Ben wants"})
    assert response.status_code == 409 and "What Ada wants" in words(response)
    assert (field(response, "text"), field(response, "revision")) == ("What Ben wants", "2")


def test_cancelling_asks_first_and_shows_stopping_until_the_agent_has_ended(tower, operator):
    goal = tower.dispatch(tower.loop("sleep 600"))
    tower.until(goal.iterations.filter(step="run").exists)
    url = f"/goals/{goal.id}/cancel/"
    assert "Cancel this goal?" in words(operator.get(url))
    assert "the agent is working" in words(operator.get(goal.get_absolute_url()))
    assert "Stopping" in words(operator.post(url, follow=True))
    assert tower.settle(goal).state == "stopped"
    assert operator.post(url).url == goal.get_absolute_url()


def test_a_completed_goal_cannot_be_cancelled(tower, operator, approval):
    goal = tower.answer(approval.goal, "approve")
    response = operator.post(f"/goals/{goal.id}/cancel/")
    assert response.status_code == 409 and "already completed" in words(response)
