"""Celery with nothing of Looptower's around it but the embedded broker's transport."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from celery import Celery

from tests.support.needs import ROOT
from tests.support.repos import git

app = Celery("bare", fixups=[], set_as_current=False)


def configure(app: Celery, broker: str) -> None:
    """`broker` is a URL or a folder."""
    app.conf.update(task_ignore_result=True, worker_enable_remote_control=False, broker_url=broker)
    if broker.startswith("/"):
        options = {"data_folder_in": broker, "data_folder_out": broker}
        app.conf.update(broker_url="filesystem://localhost", broker_transport_options=options)
        app.conf.broker_transport = "looptower.broker:Transport"


@contextmanager
def workers(broker: str, count: int, pipe: Path) -> Iterator[Celery]:
    """Yields an app to send with, once they answer."""
    os.mkfifo(pipe)
    sender = Celery("sender", fixups=[], set_as_current=False)
    configure(sender, broker)
    with ExitStack() as stack:
        for _ in range(count):
            worker = subprocess.Popen([sys.executable, "-m", __name__, broker], cwd=ROOT, stdout=subprocess.PIPE)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            worker.stdout.readline()
        round_trip(sender, pipe)
        yield sender


def round_trip(sender: Celery, pipe: Path) -> float:
    began = time.perf_counter()
    sender.send_task("answer", [str(pipe)])
    pipe.read_text()
    return time.perf_counter() - began


@app.task(name="answer")
def answer(pipe: str) -> None:
    Path(pipe).write_text("done\n")


@app.task(name="execute")
def execute(worktree: str, number: int, pipe: str, agent: str, check: str) -> None:
    subprocess.run(["sh", "-c", agent], cwd=worktree, env={"LOOPTOWER_ITERATION": str(number)}, check=True)
    git(worktree, "add", "-A")
    git(worktree, "commit", "--quiet", "-m", "Work")
    verify.delay(worktree, number, pipe, agent, check)


@app.task(name="verify")
def verify(worktree: str, number: int, pipe: str, agent: str, check: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(pipe).parent) as clean:
        git(clean, "clone", "--quiet", "--shared", worktree, ".")
        has_passed = subprocess.run(["sh", "-c", check], cwd=clean, capture_output=True).returncode == 0
    if has_passed:
        answer(pipe)
    else:
        execute.delay(worktree, number + 1, pipe, agent, check)


if __name__ == "__main__":
    configure(app, sys.argv[1])
    app.set_default()
    options = {"pool": "threads", "concurrency": 8, "without_gossip": True, "without_mingle": True}
    controller = app.WorkController(**options, without_heartbeat=True)
    print(flush=True)
    controller.start()
