"""`looptower`, except that it sends itself SIGKILL once just before and once just after each boundary's commit.

Usage: dying.py MARKS ARGUMENTS... A file in the folder MARKS stands for each kill that was done. After each, the
command starts again, and the file `deaths` beside MARKS gets a line.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from looptower import bootstrap, cli

BOUNDARIES = (
    "claim",
    "start-agent",
    "prepare",
    "run",
    "collect",
    "verify",
    "start-reviewer",
    "review-reviewing",
    "reviewing",
    "review-settle",
    "settle",
    "publish",
)
KILLS = {f"{side}-{boundary}" for boundary in BOUNDARIES for side in ("before", "after")}
# This variable names other kills in their place, each with the number of an iteration: `before-verify-2`.
OTHERS = "TEST_KILLS"


def watch(marks):
    from django.db import connection
    from django.db.backends.base.base import BaseDatabaseWrapper

    from loops.cycle.claim import claim
    from loops.cycle.publish import publish
    from loops.cycle.settle import settle
    from loops.engine import executions, leases
    from loops.worker import run_monitor

    def die_once(name):
        if OTHERS in os.environ:
            name = f"{name}-{getattr(connection, 'sequence', 0)}"
        if name in (os.environ.get(OTHERS, "").split() or KILLS):
            with suppress(FileExistsError):
                (marks / name).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    def announce(owner, function, name_of):
        """The thread's next commit after a call of that function is the boundary."""
        real = getattr(owner, function)

        def announced(*args, **keywords):
            connection.boundary = name_of(*args)
            return real(*args, **keywords)

        setattr(owner, function, announced)

    real_commit, real_rollback = BaseDatabaseWrapper.commit, BaseDatabaseWrapper.rollback

    def commit(self):
        boundary = vars(self).pop("boundary", None)
        die_once(f"before-{boundary}")
        real_commit(self)
        die_once(f"after-{boundary}")

    def rollback(self):
        vars(self).pop("boundary", None)
        real_rollback(self)

    def step_left(lease, to):
        connection.sequence = getattr(lease.row, "sequence", 0)
        return f"review-{to}" if lease.row.step == "review" else lease.row.step

    BaseDatabaseWrapper.commit, BaseDatabaseWrapper.rollback = commit, rollback
    announce(claim, "_open_iteration", lambda *_: "claim")
    announce(executions, "start", lambda _hold, execution, _job: f"start-{execution.role}")
    announce(run_monitor, "_record_end", lambda run, _result: "reviewing" if run["check_name"] else "run")
    announce(leases.Lease, "advance", step_left)
    announce(settle, "_move_on", lambda *_: "settle")
    announce(publish, "_complete", lambda *_: "publish")


def run_until_not_killed(marks):
    """Each life is a fork from before the first query, which spares the imports and keeps nothing of the last."""
    import looptower.processes.worker  # noqa: F401

    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    while child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            sys.exit(code)
        with (marks.parent / "deaths").open("a") as deaths:
            print(child, file=deaths)
    cli.main()


if __name__ == "__main__":
    bootstrap.load_django()
    folder = Path(sys.argv.pop(1))
    watch(folder)
    run_until_not_killed(folder)
