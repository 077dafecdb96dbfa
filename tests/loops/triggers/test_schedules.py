"""Schedules through the controller, on a scripted clock."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from loops.engine import autonomy
from loops.goals import inbox
from loops.installation import pauses
from loops.models import Firing, Goal
from loops.triggers import firings
from loops.triggers.schedules import fire_due
from tests.loops.triggers.support import outcomes, promoted
from tests.support.repos import commit
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

HOURLY = {"name": "hourly", "cron": "0 * * * *"}
GREEN = {"answer.txt": "42\n", "check.sh": "grep -qx 42 answer.txt\n"}
NOON = datetime(2031, 5, 5, 12, tzinfo=UTC)


@pytest.fixture
def clock():
    with time_machine.travel(NOON - timedelta(minutes=1)) as traveller:
        yield lambda **later: traveller.move_to(NOON + timedelta(**later))


def test_a_slot_starts_one_goal_whatever_dies_after_it(tower, clock):
    promoted(tower, HOURLY, body="{{ goal.text }} ({{ trigger.name }} {{ trigger.key }})")
    clock()
    fire_due()
    Firing.objects.update(holder=tower.worker.id, attempts=1)
    tower.restart()
    assert outcomes(tower) == outcomes(tower) == ["started"]
    goal = tower.settle(Goal.objects.get())
    assert tower.receipts(goal)[0]["trigger"] == {"name": "hourly", "key": "2031-05-05T12:00:00Z"}
    assert ["(hourly 2031-05-05T12:00:00Z)" in prompt for prompt in tower.prompts(goal)] == [True]


@pytest.mark.parametrize(
    ("script", "state", "second"),
    [
        ("true", "stopped", "started"),
        ("echo BLOCKED: Help.", "escalated", "overlap"),
        (FIX, "awaiting_approval", "overlap"),
    ],
)
def test_only_an_open_goal_overlaps(tower, clock, script, state, second):
    promoted(tower, HOURLY, script, limits={"repeats": 1})
    clock()
    outcomes(tower)
    goal = tower.settle(Goal.objects.get())
    clock(hours=1)
    assert (goal.state, outcomes(tower)) == (state, ["started", second])
    listed = tower.api("viewer").get("/api/loops/fix/firings").json()["items"]
    assert (listed[0]["trigger"], listed[0]["goal_id"]) == ("hourly", goal.id)
    assert (goal.id in listed[1]["reason"]) == (second == "overlap")


@pytest.mark.parametrize(
    ("missed", "expected", "count"), [("latest", ["missed", "started"], 720), ("skip", ["missed"], 721)]
)
def test_a_long_outage_is_one_row_and_at_most_one_goal(tower, clock, missed, expected, count):
    loop = promoted(tower, HOURLY | {"missed": missed, "overlap": "queue"})
    clock(days=30, minutes=20)
    assert (outcomes(tower), Firing.objects.earliest("id").count) == (expected, count)
    assert loop.triggers.get().next_fire_at == NOON + timedelta(days=30, hours=1)


def test_an_outage_of_a_quick_schedule_starts_one_goal(tower, clock):
    promoted(tower, {"name": "often", "every": "1s", "overlap": "queue"})
    clock(seconds=0.5)
    fire_due()
    assert [firing.code or firing.outcome for firing in Firing.objects.order_by("id")] == ["missed", "pending"]


def test_an_interval_does_not_drift_and_a_revision_does_not_move_it(tower, clock):
    trigger = {"name": "often", "every": "1s"}
    clock()
    tower.loop(FIX, triggers=[trigger])
    for seconds in (1.3, 2.6, 4.1, 4.2, 5.4):
        clock(seconds=seconds)
        tower.loop(FIX, triggers=[trigger], goal=f"At {seconds}.")
        fire_due()
    assert [firing.key[-3:] for firing in Firing.objects.order_by("id")] == ["01Z", "02Z", "03Z", "04Z", "05Z"]


def test_every_slot_that_starts_nothing_says_why_without_a_flood(tower, clock, monkeypatch):
    monkeypatch.setattr(firings, "MAX_ROWS", 2)
    loop = tower.loop(FIX, triggers=[HOURLY], preflight=[{"name": "docs", "run": "test -f AGENTS.md"}])
    changes = {
        4: lambda: autonomy.change(loop, "scheduled", by="ada", reason="A test."),
        5: lambda: pauses.set_paused(loop, True, by="ada"),
        6: lambda: tower.loop(FIX),
    }
    for hour in range(7):
        changes.get(hour, bool)()
        clock(hours=hour)
        found = outcomes(tower)
    assert found == ["not_promoted", "not_promoted", "failed_preflight", "paused"]
    assert ([firing.count for firing in Firing.objects.order_by("id")], Goal.objects.count()) == ([1, 3, 1, 1], 0)


def test_a_week_of_nothing_to_do_needs_nobody(tower, clock):
    loop = promoted(
        tower, {"name": "nightly", "cron": "0 12 * * *"}, "true", files=GREEN, allow_no_change=True, level="autonomous"
    )
    for day in range(7):
        clock(days=day)
        outcomes(tower)
        assert tower.decisions(tower.settle(Goal.objects.latest("created_at"))) == [("complete", "nothing_to_do")]
    loop.refresh_from_db()
    assert (Goal.objects.count(), inbox.open_items().count(), loop.autonomy) == (7, 0, "autonomous")


def test_only_if_changed_looks_at_the_paths_since_the_last_completed_goal(tower, clock):
    promoted(tower, HOURLY | {"only_if_changed": ["src/**"]}, files=GREEN, only_if_failing=True)
    for hour, files in enumerate([{}, {"docs/a": "x"}, {"src/a": "x"}, {}]):
        commit(tower.repo, files)
        clock(hours=hour)
        found = outcomes(tower)
        tower.settle(Goal.objects.latest("created_at"))
    assert found == ["started", "unchanged", "started", "unchanged"]


def test_a_single_time_fires_once(tower, clock):
    loop = promoted(tower, {"name": "once", "at": NOON.isoformat(), "overlap": "queue"})
    for hours in (3, 4):
        clock(hours=hours)
        assert outcomes(tower) == ["started"]
    assert loop.triggers.get().next_fire_at is None


def test_a_preview_gives_times_with_their_offsets(tower):
    api = tower.api("viewer")
    asked = {"cron": "30 1 * * *", "timezone": "America/New_York", "after": "2026-11-01T01:10:00-04:00", "count": 2}
    times = api.post("/api/schedules/preview", asked | {"repeated_hour": "twice", "only_if_changed": ["a"]}).json()[
        "times"
    ]
    assert times == ["2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00"]
    for wrong in ({"every": "1h"}, {"after": "2026-11-01T01:10"}, {"after": "soon"}, {"crno": "x"}, {"cron": 5}):
        assert api.post("/api/schedules/preview", asked | wrong).status_code == 422
