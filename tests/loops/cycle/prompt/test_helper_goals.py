"""Goals that agents propose. The agents are scripts."""

import re

import pytest

from loops.engine import autonomy, proposals
from loops.goals import goal_actions
from loops.models import Goal, Proposal
from loops.worker import routing
from tests.loops.cycle.prompt.support import REPORTS, proposes, writes
from tests.loops.views.reading import answer, words
from tests.support.tower import FIX

SPAWN = {"loops": ["helper", "absent"], "max": 3}
ANYTHING = {"allow_no_change": True, "checks": [{"name": "any", "run": "true"}]}


def decided(tower):
    tower.until(lambda: not Proposal.objects.exclude(step="").exists())
    return [each.outcome for each in Proposal.objects.all()]


def test_a_person_drops_one_and_the_rest_start_under_their_own_loops(tower, client):
    helper = tower.loop("echo BLOCKED: Which file?", name="helper")
    lines = (
        "Mend <b>a</b>.",
        "mend  <b>A</b>",
        "Mend b.",
        {"loop": "absent", "text": "c", "key": 1},
        {"loop": "absent", "text": "Another.", "key": "1"},
        "Too many.",
        {"loop": "fix", "text": "d"},
    )
    goal = tower.run(proposes(*lines) + FIX, spawn=SPAWN)
    item = tower.item(goal)
    assert (decided(tower), helper.goals.count()) == (["proposed"] * 3 + ["refused"] * 3, 0)

    client.force_login(tower.user("operator", "ben"))
    page = client.get(item.get_absolute_url())
    first, second, third = ids = re.findall(r'name="proposal" value="(\d+)"', page.text)
    assert "Mend <b>a</b>." in words(page) and "may propose 3" in words(page) and "has the same key" in words(page)
    assert [str(each["id"]) for each in tower.receipts(goal)[-1]["proposals"]] == ids
    answer(client, item, "approve", proposal=ids, start=[first, third])

    tower.settle(goal, ["completed"])
    assert decided(tower)[:3] == ["started", "dropped", "skipped"]
    assert tower.receipts(goal, "answer")[0]["dropped"] == [int(second)]
    child = tower.settle(helper.goals.get())
    assert (child.parent, child.reason, tower.receipts(child)[0]["parent"]) == (goal, "blocked", goal.id)
    assert "```\nMend <b>a</b>.\n```" in tower.prompts(child)[0]
    assert "A goal of fix proposed the goal" in words(client.get(child.get_absolute_url()))
    shown = words(client.get(goal.get_absolute_url()))
    assert all(each in shown for each in ("Escalated", "ben dropped it.", "There is no loop 'absent'."))

    [prompt] = tower.prompts(again := tower.settle(tower.dispatch(goal.loop)))
    page = client.get(tower.item(again).get_absolute_url())
    assert "a goal already" in words(page) and "Proposed before, and ben dropped it." in words(page)
    assert [bool(each) for each in re.findall(r'name="start"[^>]*?( checked)?>', page.text)] == [True, False, True]
    assert "helper: Mend <b>a</b>. -> escalated" in prompt and "helper: Mend b. -> dropped" in prompt


def test_only_the_accepted_iterations_proposals_start(tower):
    helper = tower.loop(FIX, name="helper")
    goal = tower.run(proposes("Early.") + FIX, "true", proposes("Late."), spawn=SPAWN)
    early = Proposal.objects.get()
    goal = tower.answer(goal, "send_back", note="Reword it.")
    assert [reason for _, reason in tower.decisions(goal)] == ["verified", "no_change", "verified"]
    operator, item = tower.api("operator"), tower.item(goal)
    assert [each["text"] for each in operator.get("/api/inbox").json()["items"][0]["proposals"]] == ["Late."]
    body = {"action": "approve", "version": item.version, "drop": [early.pk]}
    assert operator.post(f"/api/inbox/{item.pk}/answer", body).status_code == 422
    tower.answer(goal, "approve")
    assert (decided(tower), helper.goals.get().text) == (["proposed", "proposed", "started"], "Late.")
    assert [each["outcome"] for each in operator.get(f"/api/goals/{goal.id}/proposals").json()["items"]] == ["started"]


def test_proposals_that_cannot_be_read_go_back_to_the_agent(tower):
    in_a_list = writes("GOALS", '[{"loop": "helper", "text": "A finding.", "key": null}]')
    goal = tower.run(in_a_list, "sed -i.old 's/[][]//g' $LOOPTOWER_GOALS_FILE", spawn=SPAWN, **ANYTHING)
    assert tower.decisions(goal) == [("continue", "rail"), ("complete", "nothing_to_do")]
    assert (goal.state, [each.text for each in proposals.of_goal(goal)]) == ("awaiting_approval", ["A finding."])


def test_a_crash_while_a_helper_goal_starts_does_not_double_it(tower, monkeypatch):
    helper, start = tower.loop(FIX, name="helper"), goal_actions.start
    goal = tower.run(proposes("Once.") + writes("REPORT", "Findings"), spawn=SPAWN, **REPORTS)

    def start_and_die(*arguments, **keywords):
        start(*arguments, **keywords)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(goal_actions, "start", start_and_die)
        tower.answer(goal, "approve")
        routing.take_step(Proposal.SPAWN, 0, tower.worker)
    tower.restart()
    assert (decided(tower), helper.goals.count()) == (["started"], 1)


@pytest.mark.parametrize(("level", "outcome"), [("manual", "skipped"), ("scheduled", "started")])
def test_with_no_person_a_proposal_needs_a_loop_that_triggers_may_start(tower, level, outcome):
    helper, loop = tower.loop(FIX, name="helper"), tower.loop(proposes("Go.") + FIX, spawn=SPAWN)
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    if level != helper.autonomy:
        autonomy.change(helper, level, by="ada", reason="A test.")
    assert tower.settle(tower.dispatch(loop)).state == "completed"
    assert decided(tower) == [outcome]
    assert [tower.settle(each).state for each in helper.goals.all()] == ["awaiting_approval"] * (outcome == "started")


def test_a_loop_that_feeds_itself_ends_at_the_greatest_depth(tower):
    again = r'echo "{\"loop\": \"fix\", \"text\": \"After $LOOPTOWER_GOAL_ID\"}" > "$LOOPTOWER_GOALS_FILE"; '
    loop = tower.loop(again + FIX, spawn={"loops": "fix"})
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    tower.dispatch(loop)
    tower.until(lambda: Goal.objects.filter(depth=proposals.MAX_DEPTH, state="completed").exists())
    assert (decided(tower), Goal.objects.count()) == (["started"] * 3 + ["refused"], 4)
