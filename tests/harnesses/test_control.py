import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harnesses import control
from harnesses.control import State
from harnesses.protocol import run_folder
from harnesses.protocol.job import Status, Usage
from tests.harnesses.support import ESCAPING_CHILDREN, living, sleepers, wait_for


def test_an_execution_is_absent_then_running_then_ended(execution, checkout):
    run = execution("until [ -e go ]; do sleep 0.05; done")
    assert control.find(run.folder) is State.ABSENT
    assert control.read(run.folder, 0) == ([], 0)
    run.start()
    assert control.find(run.folder) is State.RUNNING
    assert control.collect(run.folder) is None
    (checkout / "go").touch()
    assert run.result().status is Status.FINISHED
    assert control.find(run.folder) is State.ENDED


def test_racing_starts_and_probes_run_the_agent_exactly_once(execution, checkout):
    run = execution("echo once >> starts")
    with ThreadPoolExecutor(8) as pool:
        calls = [lambda: [control.find(run.folder) for _ in range(100)], run.start] * 4
        list(pool.map(lambda call: call(), calls))
    assert run.result().status is Status.FINISHED
    run.start().result()
    assert (checkout / "starts").read_text() == "once\n"


def test_collecting_an_absent_id_abandons_it_for_good(execution, checkout):
    run = execution("touch ran")
    result = control.collect(run.folder)
    assert (result.status, result.started, result.seconds) == (Status.INTERRUPTED, False, 0)
    assert run.start().result() == result
    assert control.find(run.folder) is State.ENDED
    assert not (checkout / "ran").exists()


def test_the_runner_is_detached_and_has_none_of_the_workers_secrets(execution, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "private")
    runner = execution("echo $PPID; sleep 600", env={"KEY": "given"}).start().runner()
    assert runner not in psutil.Process().children()
    assert os.getsid(runner.pid) != os.getsid(0)
    assert not {"DATABASE_URL", "KEY"} & set(runner.environ())


def test_the_agent_outlives_a_killed_worker(execution, checkout):
    run = execution("until [ -e go ]; do sleep 0.05; done; echo done")
    worker = f"""
import os, pathlib
from harnesses import control
from harnesses.protocol.job import *
control.start(pathlib.Path({str(run.folder)!r}), {run.job!r})
os.killpg(0, 9)
"""
    assert subprocess.run([sys.executable, "-c", worker], start_new_session=True).returncode == -9
    (checkout / "go").touch()
    assert run.result().message == "done"


@pytest.mark.parametrize("status", [Status.CANCELLED, Status.INTERRUPTED])
def test_a_cancel_reports_its_status_and_leaves_no_descendant(execution, checkout, status):
    run = execution(f"{ESCAPING_CHILDREN} sleep 600").start()
    pids = sleepers(checkout)
    control.cancel(run.folder, status)
    control.cancel(run.folder)
    assert run.result().status is status
    assert living(pids) == []


def test_a_cancelled_agent_may_tidy_up_first(execution):
    run = execution("trap 'echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done").start()
    wait_for(run.printed)
    control.cancel(run.folder)
    assert run.result().message == "ready\ntidied"


def test_a_cancel_before_the_start_spawns_nothing(execution, checkout):
    run = execution("touch ran")
    control.cancel(run.folder)
    assert run.start().result().status is Status.CANCELLED
    assert not (checkout / "ran").exists()


def test_sigterm_to_the_runner_is_an_interruption(execution):
    run = execution("echo $PPID; sleep 600").start()
    run.runner().terminate()
    assert (run.result().status, run.result().exit_code) == (Status.INTERRUPTED, -15)


def test_a_killed_runner_leaves_its_spend_and_no_survivor(execution, checkout):
    usage = """echo '{"looptower": "usage", "input_tokens": 7, "cost": 0.5}'"""
    hidden = "(env -i /bin/sleep 600 & echo $! >> all)"
    run = execution(f"echo $PPID; sleep 0.1; {usage}; {hidden}; {ESCAPING_CHILDREN} sleep 600").start()
    bystander = execution("sleep 600", id=run.job.id).start()
    pids = sleepers(checkout)
    wait_for(lambda: run.data("usage"))
    run.runner().kill()
    wait_for(lambda: control.find(run.folder) is State.ENDED)
    assert living(pids) == pids

    result = run.result()
    assert (result.status, result.started, result.salvaged) == (Status.INTERRUPTED, True, True)
    assert result.usage == Usage(input_tokens=7, cost=500_000)
    assert result.seconds > 0
    assert living(pids) == []
    assert not (run.folder / run_folder.SCRATCH).exists()
    assert run.start().result() == result
    assert control.find(bystander.folder) is State.RUNNING
