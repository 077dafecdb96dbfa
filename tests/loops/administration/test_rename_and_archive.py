"""Renaming and archiving loops. Agents are scripts, and senders and trackers are doubles."""

import io
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from loops.administration import archiving, renaming, revisions
from loops.definitions.errors import DefinitionError
from loops.engine import autonomy
from loops.errors import Refused
from loops.goals import goal_actions
from loops.installation import secrets
from loops.models import Escalation, Firing, Goal, Loop
from receipts import export
from receipts.verify import verify
from tests.loops.triggers.queues.support import Team
from tests.loops.triggers.support import SECRET, hooked, outcomes, promoted, signed
from tests.loops.views.reading import field, words
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]


def deliver(loop_name):
    body, headers = signed("standard", {"at": str(timezone.now())})
    return Client().post(f"/hooks/{loop_name}/hook", body, "application/json", headers=headers)


def exported(loop):
    return verify(io.BytesIO("\n".join(export.lines(loop.chain)).encode()))[0]


@pytest.fixture
def admin(tower):
    client = Client()
    client.force_login(tower.user("admin"))
    return client


def test_a_renamed_loop_keeps_its_open_approval_its_level_and_one_chain_of_receipts(tower):
    goal = tower.run(FIX)
    autonomy.change(goal.loop, "autonomous", by="ada", reason="A test.")
    api = tower.api()
    renamed = api.post("/api/loops/fix/rename", {"name": "mend"}).json()
    assert (renamed["name"], renamed["former_names"], renamed["autonomy"]) == ("mend", ["fix"], "autonomous")
    assert "name: mend\n" in renamed["source"] and api.get("/api/loops/fix").json() == renamed

    assert tower.answer(goal, "approve").state == "completed"
    second = tower.settle(Goal(pk=api.post("/api/loops/fix/dispatch").json()["goal_id"]))
    branches = git(tower.repo, "branch", "--list", "looptower/*").split()
    assert branches == [f"looptower/fix/{goal.id}", f"looptower/mend/{second.id}"]
    receipts = api.get("/api/loops/mend/receipts").json()["items"]
    assert [each["loop"]["name"] for each in receipts] == ["fix", "fix", "mend", "mend"]
    assert exported(Loop.objects.get()).count == 4


def test_the_old_file_makes_no_second_loop_until_its_name_is_freed(tower):
    secrets.store("hook", SECRET)
    first = renaming.rename(hooked(tower, "standard"), "mend", by="ada")
    assert [deliver(name).status_code for name in ("fix", "mend")] == [202, 202]
    with pytest.raises(DefinitionError, match=r"was renamed to 'mend'.*write `name: mend`"):
        tower.loop(FIX)
    with pytest.raises(Refused, match="was renamed to 'mend'"):
        renaming.rename(tower.loop(FIX, name="other"), "fix", by="ada")

    assert tower.api().delete("/api/loops/mend/former-names/fix").status_code == 204
    assert deliver("fix").status_code == 404
    second = hooked(tower, "standard")
    assert (first.chain, second.chain) == ("fix", "fix.2") and second != first
    assert exported(second).count == 1 and Firing.objects.filter(trigger__loop=first).count() == 2


def test_a_loop_can_take_its_name_back_and_a_roll_back_keeps_its_name(tower, admin):
    tower.loop(FIX, body="First")
    loop = renaming.rename(tower.loop(FIX, body="Second"), "mend", by="ada")
    admin.post("/loops/mend/roll-back/", {"to": 1, "revision": 3})
    definition = revisions.find("mend").revision.definition
    assert (definition.name, definition.prompt) == ("mend", "First")
    assert [each.name for each in renaming.rename(loop, "fix", by="ada").former_names.all()] == ["mend"]


@pytest.mark.parametrize(("name", "message"), [("a b", "not a valid name"), ("other", "already a loop 'other'")])
def test_a_name_that_cannot_be_had_is_refused_and_kept(tower, admin, name, message):
    tower.loop(FIX)
    tower.loop(FIX, name="other")
    page = admin.post("/loops/fix/settings/", {"action": "rename", "name": name})
    assert message in words(page) and field(page, "name") == name
    assert revisions.find("fix").revision.number == 1


def test_archiving_cancels_only_the_goals_that_the_page_listed(tower, admin):
    waiting = tower.run(FIX)
    listed = field(admin.get("/loops/fix/settings/"), "goals")
    unseen = tower.dispatch(waiting.loop)
    refused = admin.post("/loops/fix/settings/", {"action": "archive", "goals": listed})
    assert refused.status_code == 409 and "Cancel 2 goals and archive" in words(refused)
    assert tower.api().post("/api/loops/fix/archive").status_code == 409
    assert set(Goal.objects.values_list("state", flat=True)) == {"awaiting_approval", "queued"}

    admin.post("/loops/fix/settings/", {"action": "archive", "goals": field(refused, "goals")})
    assert {tower.settle(each).reason for each in (waiting, unseen)} == {"cancelled"}
    assert not Escalation.objects.filter(closed_at=None).exists()
    for tab in ("", "triggers/", "firings/", "autonomy/", "revisions/"):
        assert "admin archived this loop" in words(admin.get(f"/loops/fix/{tab}"))


def test_an_archived_loop_starts_no_goal_by_any_way_in(tower):
    loop = hooked(tower, "standard")
    done = tower.answer(tower.settle(tower.dispatch(loop)), "approve")
    deliver("fix")
    assert tower.api().post("/api/loops/fix/archive").json()["archived"]
    deliver("fix")
    # The first delivery was still waiting for a worker.
    assert outcomes(tower) == ["archived", "archived"]
    # `loop` was loaded before it was archived.
    for start in (lambda: tower.dispatch(loop), lambda: goal_actions.revise(done.id, "Again", by="ada")):
        with pytest.raises(Refused, match="looptower unarchive fix"):
            start()
    assert list(Goal.objects.values_list("state", "revision")) == [("completed", 1)]

    tower.api().post("/api/loops/fix/unarchive")
    deliver("fix")
    assert outcomes(tower)[-1] == "started"


def test_a_schedule_sleeps_through_an_edit_and_makes_up_for_nothing(tower, admin):
    trigger = {"name": "hourly", "every": "1h", "missed": "latest"}
    loop = archiving.archive(promoted(tower, trigger), by="ada")
    tower.loop(FIX, triggers=[trigger, {"name": "added", "every": "5h"}])
    assert admin.get("/loops/fix/triggers/").status_code == 200
    with time_machine.travel(timezone.now() + timedelta(hours=10, minutes=30)) as clock:
        assert outcomes(tower) == []
        archiving.unarchive(loop, by="ada")
        assert outcomes(tower) == []
        clock.move_to(loop.triggers.get(name="hourly").next_fire_at)
        assert outcomes(tower)[0] == "started"


def test_a_running_agent_is_ended_and_a_queue_is_no_longer_read(tower, admin):
    with Team(tower, "github") as team:
        loop = team.loop("touch STARTED; sleep 600")
        _, goal = team.at_work()
        assert tower.api().post("/api/loops/fix/archive", {"cancel_goals": True}).json()["archived"]
        assert tower.settle(goal).reason == "cancelled"
        team.hub.add("Another")
        assert team.poll() == [goal] and admin.get("/loops/fix/queue/").status_code == 200
        archiving.unarchive(loop, by="ada")
        assert len(team.poll()) == 2
