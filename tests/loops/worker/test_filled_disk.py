"""A run that fills the disk is ended, its litter goes, and its work and the other goals go on."""

import shutil

import pytest

from harnesses import control
from harnesses.protocol.job import Cause, Status
from harnesses.sandbox.registry import find_sandbox
from loops.engine import executions
from loops.models import Execution, Goal, Iteration
from loops.worker import cleanup
from looptower import bootstrap, cli
from tests.harnesses.support import wait_for
from tests.support import disks, needs
from tests.support.disks import MB
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

IGNORING = FILES | {".gitignore": "*.log\nout/\n!keep.log\n", "tracked.log": "one\n"}
WORK = "echo half > notes.txt; echo two >> tracked.log; echo mine > keep.log"


@pytest.fixture
def home(tower, settings):
    with disks.tmpfs(settings.HOME, "size=300m,nr_inodes=8000"):
        tower.restart()
        yield settings.HOME


def first_time(tower, script):
    return f"if mkdir {tower.folder}/struck 2>/dev/null; then {script}; fi"


def first_result(tower, goal):
    ended = Execution.objects.filter(iteration__goal=goal).exclude(ended_at=None).order_by("started_at")
    return tower.until(ended.first, seconds=40).result


@pytest.mark.parametrize(
    ("flood", "box"),
    [
        ("yes > debug.log", "none"),
        ("yes > debug.log", "required"),
        ("yes > $TMPDIR/scratch", "none"),
        ("yes > ~/.history", "required"),
        ("yes > not-ignored.txt", "none"),
        ("mkdir out; yes | split -b 200k -a 4 - out/part", "none"),
        ("mkdir out; cd out; seq 9000 | xargs mkdir", "none"),
    ],
)
def test_the_run_ends_and_only_its_litter_goes(tower, home, flood, box):
    if box == "required" and not find_sandbox().works:
        needs.missing("needs a bubblewrap that can start")
    agent = f"if [ -e notes.txt ]; then test -e setup.log && {{ {FIX}; }}; else {WORK}; {flood}; sleep 600; fi"
    goal = tower.dispatch(tower.loop(agent, files=IGNORING, sandbox=box, setup="head -c 5M /dev/zero > setup.log"))
    result = first_result(tower, goal)
    assert (result.status, result.cause) == (Status.LIMITED, Cause.DISK_FULL)
    assert result.detail.startswith("The disk filled up during the run")
    goal = tower.settle(goal)
    assert tower.decisions(goal) == [("continue", "machine_fault"), ("complete", "verified")]
    assert {file["path"] for file in goal.artifact.files} >= {"answer.txt", "keep.log", "notes.txt"}


def test_other_goals_go_on_and_a_cancel_works(tower, home):
    go = tower.folder / "go"
    other = tower.dispatch(tower.loop(f"until [ -e {go} ]; do sleep 0.05; done; {FIX}", name="other"))
    tower.until(Iteration.objects.filter(step="run").exists)
    flood = "while :; do head -c 2M /dev/zero >> debug.log; sleep 0.02; done"
    goal = tower.dispatch(tower.loop(f"{first_time(tower, flood)}; sleep 600", files=IGNORING))
    assert "that no commit could hold. The largest was `debug.log`." in first_result(tower, goal).detail
    assert tower.api().post(f"/api/goals/{goal.id}/cancel").status_code == 200
    go.touch()
    assert tower.decisions(tower.settle(other)) == [("complete", "verified")]
    assert tower.settle(goal).state == "stopped"


def test_a_run_during_which_the_disk_ran_out_says_so_and_none_starts_until_there_is_room(tower, home):
    goal = tower.dispatch(tower.loop(f"{first_time(tower, 'sleep 600')}; {FIX}"))
    tower.until((tower.folder / "struck").exists)
    filler = disks.fill(home, leaving=5 * MB)
    assert first_result(tower, goal).cause is Cause.DISK_FULL
    tower.until(Goal.objects.filter(reason="disk_full").exists)
    assert Execution.objects.exclude(started_at=None).count() == 1
    filler.unlink()
    assert tower.decisions(tower.settle(goal))[-1] == ("complete", "verified")


def test_a_setup_that_fills_the_disk_is_ended_and_removed(tower, home):
    goal = tower.run(FIX, setup=first_time(tower, "yes > big; sleep 600"), setup_timeout="40s")
    assert tower.decisions(goal) == [("complete", "verified")]


def test_clean_frees_the_litter_of_a_run_that_no_worker_followed(tower, home, monkeypatch, capfd):
    go = tower.folder / "go"
    goal = tower.dispatch(
        tower.loop(f"{WORK}; until [ -e {go} ]; do sleep 0.05; done; yes > debug.log", files=IGNORING)
    )
    tower.until(Iteration.objects.filter(step="run").exists)
    go.touch()
    wait_for(lambda: control.has_ended_its_agent(executions.folder_of(Execution.objects.get().id)))
    # A run that is ended just below the floor frees its reserve, which can lift the disk over the floor again.
    disks.fill(home, leaving=min(5 * MB, shutil.disk_usage(home).free))
    monkeypatch.setattr(bootstrap, "open_database", lambda: None)
    cli.main(["clean"], standalone_mode=False)
    assert "Removed the ignored and temporary files of 1 run" in capfd.readouterr().out
    checkout = home / "workspaces" / goal.id / "checkout"
    assert [(checkout / name).exists() for name in ("debug.log", "notes.txt")] == [False, True]


def test_on_a_full_disk_an_ended_goals_checkout_goes_early(tower, home):
    tower.answer(tower.run(FIX), "approve")
    assert cleanup.clean_this_host().checkouts == 0
    disks.fill(home, leaving=5 * MB)
    assert cleanup.clean_this_host().checkouts == 1


@pytest.mark.parametrize("kill", ["kill -KILL $$", "sh -c 'kill -KILL $$' || exit"])
def test_an_agent_that_is_killed_from_outside_is_interrupted(tower, kill):
    result = first_result(tower, tower.dispatch(tower.loop(f"{first_time(tower, kill)}; {FIX}")))
    assert result.status is Status.INTERRUPTED
    assert result.detail.startswith("The agent was killed from outside by SIGKILL")
