import os
import secrets as random
import sqlite3
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from loops.cycle.execute.workspace import workspace_of
from loops.engine import executions, goal_state
from loops.git.errors import GitError
from loops.git.workspace.workspace import Workspace
from loops.goals import goal_actions
from loops.installation import secrets
from loops.models import ArtifactContent, CheckResult, Execution, Heartbeat
from loops.worker import cleanup, retention
from receipts import events, export
from receipts.models import Event
from tests.looptower.backup.conftest import BACKUPS
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]


@pytest.fixture
def days_later(monkeypatch):
    now = timezone.now
    return lambda days: monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(days=days))


def stopped(tower, script, **keys):
    return goal_actions.cancel(tower.run(script, **keys).id, by="ada")


def test_an_ended_goal_loses_its_checkout_then_its_events_and_can_still_go_on(tower, days_later, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    goal = tower.answer(tower.run(FIX, "echo more > more.txt"), "approve")
    waiting = tower.run(FIX, name="waiting")
    asking = tower.run("true", name="asking", limits={"repeats": 2})
    assert (asking.state, tower.item(asking).kind) == ("stopped", "stop")
    iteration = goal.iterations.get()
    count, others = events.summary(iteration.id)["count"], Event.objects.exclude(stream=iteration.id).count()
    kept = list(CheckResult.objects.values()), ArtifactContent.objects.count(), list(export.lines("fix"))[:-1]

    days_later(6)
    # Only the stopped goal's cached checkout goes.
    assert cleanup.clean_this_host() == cleanup.Cleaned(leftovers=1)
    days_later(8)
    assert (cleanup.clean_this_host().checkouts, retention.expire_events()) == (1, 0)
    assert [workspace_of(each).folder.exists() for each in (goal, waiting, asking)] == [False, True, True]
    assert not executions.folder_of(iteration.agent.id).exists() and retention.expired_through(iteration.id) == 0
    days_later(91)
    assert retention.expire_events() == count == retention.expired_through(iteration.id)
    days_later(200)
    assert retention.expire_events() == 0
    assert [event.kind for event in events.after(iteration.id)] == ["expired"]
    assert Event.objects.exclude(stream=iteration.id).count() == others
    assert kept == (list(CheckResult.objects.values()), ArtifactContent.objects.count(), list(export.lines("fix"))[:-1])

    days_later(0)
    goal_actions.revise(goal.id, "Add more.", by="ada")
    assert [file["path"] for file in tower.settle(goal).artifact.files] == ["answer.txt", "more.txt"]


def test_a_checkout_with_unstored_work_stays(tower, days_later, monkeypatch, settings):
    def fail(*args, **options):
        raise GitError("Cannot store the work.")

    secrets.store("key", "a-secret-9f3k2x7q")
    withheld = stopped(tower, "printf 'a-secret-%s' 9f3k2x7q > key.txt", name="withheld", limits={"iterations": 1})
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "capture", fail)
        failed, mended = stopped(tower, FIX, name="failed"), tower.run(FIX, name="mended")
    goal_actions.cancel(tower.answer(mended, "continue").id, by="ada")
    unknown = tower.dispatch(tower.loop(FIX, name="unknown"))
    tower.until(lambda: unknown.iterations.filter(step="collect").exists(), skip=["collect"])
    unknown.iterations.update(step="settle", fault="uncertain", fault_detail="The host was lost.")
    Execution.objects.filter(iteration__goal=unknown).update(status="unknown", ended_at=None)
    tower.until(lambda: unknown.iterations.exclude(settled_at=None).exists())
    goal_actions.cancel(unknown.id, by="ada")
    stranger = settings.HOME / "workspaces" / "of-no-goal"
    stranger.mkdir()
    # As if its journal were not all copied.
    Execution.objects.filter(iteration__goal=failed).update(cursor=0)

    days_later(8)
    done = cleanup.clean_this_host()
    unstored = {workspace_of(goal).folder for goal in (withheld, failed, unknown)}
    assert (done.checkouts, set(done.unstored)) == (1, unstored)
    assert executions.folder_of(failed.iterations.get().agent.id).exists()
    settings.HOST = "renamed"
    cleanup.clean_this_host()
    assert set(stranger.parent.iterdir()) == unstored | {stranger}


@pytest.mark.parametrize("clean", [cleanup.clean_this_host, retention.expire_events])
def test_a_goal_that_is_revised_just_before_the_lock_loses_nothing(tower, days_later, monkeypatch, clean):
    goal, lock, count = stopped(tower, FIX), goal_state.lock, Event.objects.count()

    def revise_first(goal_id):
        monkeypatch.setattr(goal_state, "lock", lock)
        goal_actions.revise(goal_id, "Go on.", by="ada")
        return lock(goal_id)

    days_later(100)
    monkeypatch.setattr(goal_state, "lock", revise_first)
    clean()
    goal.refresh_from_db()
    assert (goal.state, Event.objects.count()) == ("queued", count) and workspace_of(goal).holds()


def test_leftovers_go_and_what_is_in_use_stays(tower, settings, tmp_path, request):
    def made(name, hours=0, target=None):
        path = settings.HOME / name
        if target:
            path.symlink_to(target)
            request.addfinalizer(lambda: path.unlink(missing_ok=True))
        else:
            path.mkdir(parents=True, exist_ok=True)
        os.utime(path, (time.time() - hours * 3600,) * 2, follow_symlinks=False)
        return path

    def link(target):
        return made(Path("/tmp", f"looptower-{random.token_hex(6)}"), 2, target)

    ended = tower.run(FIX).iterations.get().agent
    pending = tower.dispatch(tower.loop(FIX))
    pending = tower.until(pending.iterations.first, skip=["prepare"]).agent
    dead = [made("checks/verify-dead"), made(f"reviews/{ended.id}"), made("workspaces/discarded-1")]
    dead += [made("replay-1", 25), made("mirrors/scratch-1", 25), made("broker/1.execute.gone.msg", 2)]
    dead += [link(settings.HOME / "checks/gone/private")]
    live = [made(f"checks/{tower.worker.id}", 99), made(f"reviews/{pending.id}", 99), made("mirrors/old.git", 99)]
    live += [made("replay-2", 2), made("mirrors/scratch-2"), made("broker/2.control.msg")]
    live += [link(live[0]), link(tmp_path / "another-home/private")]

    assert cleanup.clean_this_host().leftovers == len(dead)
    assert [path for path in dead + live if os.path.lexists(path)] == live


def test_each_host_is_nudged_once(tower, monkeypatch, settings):
    sent = []
    monkeypatch.setattr(cleanup, "nudge", lambda task, queue: sent.append(queue))
    for role, host in [("tick", ""), ("execute", "both"), ("verify", "both"), ("verify", "checker")]:
        Heartbeat.objects.create(id=f"{role}{host}", role=role, host=host)
    cleanup.nudge_every_host()
    assert {f"execute.{settings.HOST}", "verify.checker"} < set(sent) and len(sent) == 3


def test_beat_and_the_command_clean_up(copy):
    copy.cli("restore", BACKUPS[-1])
    assert (
        "LOOPTOWER_KEEP_EVENTS_DAYS" in copy.cli("clean", env={"LOOPTOWER_KEEP_EVENTS_DAYS": "-1"}, check=False).stderr
    )
    (copy.home / "checks/verify-dead").mkdir(parents=True)
    assert "1 leftover and 0 events" in copy.cli("clean", env={"LOOPTOWER_KEEP_EVENTS_DAYS": "36500"}).stdout

    (copy.home / "checks/verify-dead").mkdir()
    copy.env["LOOPTOWER_KEEP_EVENTS_DAYS"] = "0"
    copy.up()
    with closing(sqlite3.connect(copy.home / "looptower.sqlite3", timeout=30, isolation_level=None)) as database:
        # As if ten minutes had passed.
        database.execute("UPDATE django_celery_beat_periodictask SET last_run_at = '2020-01-01' WHERE name = 'upkeep'")

        def has_expired():
            # Beat reads its schedule again only if this changes between two of its looks.
            database.execute("UPDATE django_celery_beat_periodictasks SET last_update = datetime('now')")
            return database.execute("SELECT 1 FROM receipts_event WHERE kind = 'expired'").fetchall()

        copy.wait_for(has_expired)
    copy.wait_for(lambda: not (copy.home / "checks/verify-dead").exists())
