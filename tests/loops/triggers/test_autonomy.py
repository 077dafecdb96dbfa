"""The ladder, and pausing. Agents are scripts."""

import pytest

from loops.administration import harness_settings
from loops.engine import autonomy
from loops.errors import Refused
from loops.goals import goal_actions
from loops.installation import pauses
from receipts.models import Receipt
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

FLAGGED = f"{FIX}; echo '# note' >> check.sh"


def autonomous(tower, *scripts, **keys):
    loop = tower.loop(*scripts or [FIX], **keys)
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    return loop


def result(tower, loop):
    return tower.settle(tower.dispatch(loop))


def changes():
    return [(each.body["to"], each.body["by"]) for each in Receipt.objects.filter(kind="autonomy").order_by("position")]


def test_promotion_takes_a_record_or_a_reason(tower):
    loop, api = tower.loop(FIX), tower.api()
    assert api.post("/api/loops/fix/autonomy", {"level": "scheduled", "reason": " "}).status_code == 409
    for _ in range(3):
        tower.answer(result(tower, loop), "approve")
    shown = api.get("/api/loops/fix/autonomy").json()
    assert (shown["record"]["approved"], shown["supports"]["scheduled"], shown["supports"]["autonomous"]) == (
        3,
        True,
        False,
    )
    assert api.post("/api/loops/fix/autonomy", {"level": "scheduled"}).json()["autonomy"] == "scheduled"
    assert api.post("/api/loops/fix/autonomy", {"level": "autonomous", "reason": "Docs only."}).status_code == 200
    *_, earned, granted = api.get("/api/loops/fix/receipts").json()["items"]
    assert (earned["ahead_of_record"], granted["ahead_of_record"], granted["reason"]) == (False, True, "Docs only.")


def test_an_unflagged_result_is_published_unaided_but_for_a_sample(tower, monkeypatch):
    monkeypatch.setattr(autonomy, "ONE_SAMPLE_IN", 2)
    loop = autonomous(tower)
    unaided, sample = result(tower, loop), result(tower, loop)
    assert [tower.receipts(goal)[0]["approval"] for goal in (unaided, sample)] == ["unaided", "sample"]
    assert git(tower.repo, "rev-parse", f"looptower/fix/{unaided.id}") == unaided.artifact.commit
    tower.answer(sample, "stop")
    assert changes() == [("autonomous", "ada"), ("scheduled", "Looptower")]
    with pytest.raises(Refused, match="0 approved"):
        autonomy.change(loop, "autonomous", by="ada")


def test_a_flagged_result_waits_and_two_rejections_demote(tower):
    loop = autonomous(tower, FLAGGED)
    levels = []
    for _ in range(2):
        goal = result(tower, loop)
        assert (goal.state, tower.receipts(goal)[0]["approval"]) == ("awaiting_approval", "flagged")
        levels.append(tower.answer(goal, "stop").loop.autonomy)
    assert levels == ["autonomous", "scheduled"]


def test_revising_and_cancelling_reject_a_result_too(tower):
    loop = autonomous(tower, FLAGGED, f"git checkout -q check.sh; {FIX}")
    goal = tower.settle(goal_actions.revise(result(tower, loop).id, "Leave the check alone.", by="ada"))
    assert [(each["flags"], each["approval"]) for each in tower.receipts(goal)][1:] == [([], "sent_back")]
    goal_actions.cancel(goal.id, by="ada")
    assert changes()[1:] == [("scheduled", "Looptower")]


def test_one_goal_that_keeps_stopping_is_no_run_of_goals(tower):
    goal = result(tower, autonomous(tower, "true", limits={"repeats": 1}))
    assert [tower.answer(goal, "continue").loop.autonomy for _ in range(2)] == ["autonomous"] * 2


def test_another_program_under_the_same_name_takes_autonomy_back(tower):
    autonomous(tower)
    agent = {"kind": "command", "command": harness_settings.find("scripted-fix").command}
    harness_settings.save("scripted-fix", agent | {"capacity": 9}, by="ada")
    assert changes()[1:] == []
    harness_settings.save("scripted-fix", agent | {"command": ["true"]}, by="ada")
    assert changes()[1:] == [("scheduled", "Looptower")]


def test_a_run_of_stopped_goals_demotes_one_level_at_a_time(tower):
    loop = autonomous(tower, "true", limits={"repeats": 1})
    assert [result(tower, loop).loop.autonomy[0] for _ in range(6)] == list("aasssm")


def test_insisting_on_protected_changes_demotes(tower):
    assert (
        result(tower, autonomous(tower, "echo true > check.sh; echo BLOCKED: Mine is better.")).loop.autonomy
        == "scheduled"
    )


def test_the_default_branch_always_needs_a_person(tower):
    loop = autonomous(tower, branch="main")
    head = git(tower.repo, "rev-parse", "main")
    goal = result(tower, loop)
    assert (goal.state, goal.reason, git(tower.repo, "rev-parse", "main")) == (
        "awaiting_approval",
        "default_branch",
        head,
    )


@pytest.mark.parametrize(
    ("keys", "level"),
    [
        (
            {"goal": "Other words.", "limits": {"iterations": 2}, "triggers": [{"name": "a", "every": "1d"}]},
            "autonomous",
        ),
        ({"checks": [{"name": "tests", "run": "true"}]}, "scheduled"),
        ({"protect": ["!check.sh"]}, "scheduled"),
        ({"triggers": [{"name": "a", "webhook": "github", "secret": "a"}]}, "scheduled"),
    ],
)
def test_a_revision_of_what_was_trusted_takes_autonomy_back(tower, keys, level):
    autonomous(tower)
    assert tower.loop(FIX, **keys).autonomy == level


def test_a_paused_loop_finishes_its_iteration_and_publishes_nothing_unaided(tower):
    gate = tower.folder / "gate"
    loop, api = (
        autonomous(tower, f"until test -e {gate}; do sleep 0.05; done; {FIX}", concurrency=2),
        tower.api("operator"),
    )
    running = tower.settle(tower.dispatch(loop), ["running"])
    assert api.post("/api/loops/fix/pause").json()["paused"]
    later = tower.dispatch(loop)
    gate.touch()
    assert (tower.settle(running).state, tower.settle(later, ["waiting"]).reason) == ("awaiting_approval", "paused")
    api.post("/api/loops/fix/resume")
    assert tower.settle(later).state == "completed"


def test_the_switch_ends_running_agents_and_keeps_their_work(tower):
    begun = tower.folder / "begun"
    goal = tower.dispatch(tower.loop(f"test -e notes || {{ echo half > notes; touch {begun}; sleep 60; }}; {FIX}"))
    tower.until(begun.exists)
    assert tower.api("operator").post("/api/pause").json() == {"paused": True, "by": "operator"}
    goal = tower.settle(goal, ["waiting"])
    assert (goal.detail, b"half" in goal.artifact.patch) == ("operator stopped everything.", True)
    pauses.set_paused(None, False, by="ada")
    assert [each["execution"]["status"] for each in tower.receipts(tower.settle(goal))] == ["interrupted", "finished"]
