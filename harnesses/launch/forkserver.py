"""Starts runners and keepers by forking a process that has imported them already.

That takes milliseconds where a new Python takes hundreds, and they share its memory. It sees only descriptors, so no
secret passes through it. It ends with the process that started it, and what it has forked lives on.
"""

import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harnesses.process.process_tree import close_all_but, inherited_environment

# Each module's `main` is run with the caller's socket as its stdin.
RUNNER, KEEPER = b"r", b"k"
MODULES = {RUNNER: "harnesses.runner.main", KEEPER: "harnesses.launch.shell_command"}
# Seconds after which a nursery that has not answered is replaced.
REPLY_TIMEOUT_SECONDS = 30.0
NAMES = {RUNNER: "lt-runner", KEEPER: "lt-keeper"}


class _Nursery:
    def __init__(self) -> None:
        self.environment = inherited_environment()
        self.orders, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"]
            self.process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env=self.environment,
                start_new_session=True,
            )

    def start(self, kind: bytes, *descriptors: int) -> tuple[socket.socket, int]:
        """After a failure it is ended, since it may be dying or stalled."""
        try:
            return _ordered(partial(socket.send_fds, self.orders, [kind]), *descriptors)
        except OSError:
            self.process.kill()
            self.process.wait()
            raise

    def close(self) -> None:
        self.orders.close()
        self.process.wait()


_current: _Nursery | None = None
_turn = threading.Lock()
# True in what a nursery has forked. That may have no child that outlasts its work, so it has no nursery of its own.
_forks_by_itself = False


def _forget() -> None:
    """In a fork, which must not share its parent's."""
    global _current, _turn
    _current, _turn = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)


def start(kind: bytes, errors: int = 2, keep: Sequence[int] = ()) -> tuple[socket.socket, int]:
    """Returns a socket to the new process and its pid, or raises OSError. It holds `keep` open until it ends."""
    if _forks_by_itself:
        # A fork beside another thread can deadlock, and macOS may end it. Such a process starts a new Python instead.
        return _ordered(partial(_fork if threading.active_count() == 1 else _spawn, kind), errors, *keep)
    with suppress(OSError):
        return _living().start(kind, errors, *keep)
    return _living().start(kind, errors, *keep)


def _living() -> _Nursery:
    global _current
    with _turn:
        if _current and (_current.process.poll() is not None or _current.environment != inherited_environment()):
            _current.close()
            _current = None
        _current = _current or _Nursery()
        return _current


def _ordered(order: Callable[[list[int]], object], *descriptors: int) -> tuple[socket.socket, int]:
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            order([theirs.fileno(), *descriptors])
        ours.settimeout(REPLY_TIMEOUT_SECONDS)
        if not (pid := int.from_bytes(ours.recv(4))):
            raise OSError("No new process could be started.")
    except OSError:
        ours.close()
        raise
    ours.settimeout(None)
    return ours, pid


def request() -> Any:
    """In the new process: the line of JSON that its caller sends."""
    with os.fdopen(0, "rb", closefd=False) as caller:
        return json.loads(caller.readline())


def serve() -> None:
    global _forks_by_itself
    for module in MODULES.values():
        importlib.import_module(module)
    with suppress(ImportError):
        importlib.import_module("ctypes")
    _forks_by_itself = True
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=0)
    while (order := socket.recv_fds(orders, 1, 8))[0]:
        kind, descriptors, *_ = order
        # If there is no room for another process, the caller finds its socket closed.
        with suppress(OSError):
            _fork(kind, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _fork(kind: bytes, descriptors: list[int]) -> None:
    if not os.fork():
        become(kind, descriptors)


def _spawn(kind: bytes, descriptors: list[int]) -> None:
    copies = [os.dup(descriptor) for descriptor in descriptors]
    try:
        for copy in copies:
            os.set_inheritable(copy, True)
        code = f"import {__name__}; {__name__}.become({kind!r}, {copies})"
        os.posix_spawn(sys.executable, [sys.executable, "-P", "-c", code], os.environ)
    finally:
        for copy in copies:
            os.close(copy)


def become(kind: bytes, descriptors: list[int]) -> None:
    """Turns a new process into a runner or a keeper, and never returns."""
    try:
        # A collection would copy every shared page, and could close a descriptor whose number is in use again.
        gc.freeze()
        _cut_loose(*descriptors)
        with suppress(OSError):
            Path("/proc/self/comm").write_text(NAMES[kind])
        os.write(0, os.getpid().to_bytes(4))
        importlib.import_module(MODULES[kind]).main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _cut_loose(caller: int, errors: int, *keep: int) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    for source, target in ((errors, 2), (errors, 1), (caller, 0)):
        os.dup2(source, target)
    close_all_but(keep)
