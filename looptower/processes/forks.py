"""Starts a supervisor's children. On Linux each is a fork, which starts at once and shares the imported modules."""

import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from django.db import connection
from kombu import pools

from harnesses.process.process_tree import close_all_but
from looptower.celery import app

# What the children would otherwise each import for themselves.
PRELOADED_MODULES = (
    *("loops.tasks", "looptower.processes.worker", "looptower.processes.beat", "looptower.processes.web"),
    *("looptower.broker", "celery.worker.worker", "celery.worker.consumer", "celery.concurrency.thread"),
    "looptower.urls",
)
COMMAND = (sys.executable, "-P", "-m", "looptower")


def start(arguments: Sequence[str], descriptors: Sequence[int], stdin_pipe: int) -> psutil.Process:
    """Runs `looptower` with the arguments, in a session of its own and with `stdin_pipe` as its stdin."""
    if sys.platform != "linux":
        # On macOS, the system's libraries do not survive a fork.
        return psutil.Popen([*COMMAND, *arguments], stdin=stdin_pipe, pass_fds=descriptors, start_new_session=True)
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    _close_connections()
    sys.stdout.flush()
    sys.stderr.flush()
    # A garbage collection would write to every shared page.
    gc.freeze()
    if pid := os.fork():
        return psutil.Process(pid)
    code = 1
    try:
        code = _run(arguments, descriptors, stdin_pipe)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def prepare_to_fork(arguments: Sequence[str], descriptor: int) -> None:
    """Makes a process that has used the database and the network safe to fork.

    On macOS only a new program is safe, so there it becomes `looptower` with the arguments, and keeps `descriptor`.
    """
    _close_connections()
    if sys.platform != "linux":
        sys.stdout.flush()
        os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [*COMMAND, *arguments])


def _close_connections() -> None:
    """Closes the database and broker connections, which a fork cannot share. The next use opens new ones."""
    connection.close()
    if connection.vendor == "postgresql":
        importlib.import_module("looptower.postgresql.base").close_pools()
    pools.reset()
    # The app would go on using the closed pools. Celery calls this hook only for forks that multiprocessing makes.
    app._after_fork()


def _run(arguments: Sequence[str], descriptors: Sequence[int], stdin_pipe: int) -> int:
    """Runs the command in the new fork, and returns its exit code."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    os.dup2(stdin_pipe, 0)
    close_all_but(descriptors)
    _show_as(["looptower", *arguments])
    try:
        importlib.import_module("looptower.cli").main(arguments)
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    return 0


def _show_as(command: list[str]) -> None:
    """Overwrites this process's command line, so that `ps` and `pkill` see `command`.

    Installing setproctitle instead would make gunicorn overwrite the environment in /proc.
    """
    with suppress(OSError), Path("/proc/self/mem").open("r+b", buffering=0) as memory:
        # These two fields of `stat` are arg_start and arg_end: the addresses of the command line in memory.
        first, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
        memory.seek(first)
        memory.write("\0".join(command).encode()[: end - first - 1].ljust(end - first, b"\0"))
