"""Puts copies of the operator's package settings and of the agent's login in a run's own folders, for one run."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harnesses.protocol.job import Login, SandboxSpec
from harnesses.sandbox import agent_login, settings_copies
from harnesses.sandbox.file_access import own_home
from harnesses.sandbox.interface import Needs
from harnesses.sandbox.own_files import OwnFile
from harnesses.sandbox.renewal import LentLogin, PassedLock, Renewal

STEP_SECONDS = 0.05
# How long a run waits to start while another is about to renew their login.
TURN_SECONDS = 15.0


@contextmanager
def lend(spec: SandboxSpec, needs: Needs) -> Iterator[None]:
    """Enter it before the sandbox is prepared, and leave it once the run's processes have ended."""
    own_home(spec).mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(settings_copies.provided(spec, needs.home, own_home(spec)))
        if (login := needs.login).folders:
            stack.enter_context(_login(spec, login, needs.home))
        yield


@contextmanager
def _login(spec: SandboxSpec, login: Login, home: Path) -> Iterator[None]:
    folders = agent_login.stand_ins(spec, login)
    places = {home.resolve(): own_home(spec)} | folders
    logins, locks, copies = (_own_files(paths, places) for paths in (login.renewed, login.locks, login.copies))
    renewal = Renewal(
        [LentLogin(real, copy, login.renewed[real]) for real, copy in logins.items()],
        [PassedLock(OwnFile(real.parent, Path(real.name)), inside) for real, inside in locks.items()],
    )
    for path, folder in folders.items():
        if login.per_goal and path not in login.per_goal:
            _delete(folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lent = [*copies.values(), *logins.values(), *locks.values()]
    _remove(lent)
    with ExitStack() as stack:
        stack.callback(_remove, lent)
        for path, own in copies.items():
            own.write(login.copies[path])
        if logins:
            renewal.step()
            turn = stack.enter_context(ExitStack())
            if locks:
                _wait_for_turn(renewal, turn)
            stack.enter_context(_in_step(renewal, once_renewed=turn.close))
        yield


def _wait_for_turn(renewal: Renewal, turn: ExitStack) -> None:
    """Lets one run start first if the login has expired. The turn lasts until `turn` is closed.

    Runs that start together would all renew at once, sooner than the agent's lock can be passed between them.
    """
    deadline = time.monotonic() + TURN_SECONDS
    while (due := [login.real for login in renewal.logins if login.is_due]) and time.monotonic() < deadline:
        with ExitStack() as attempt:
            try:
                fcntl.flock(attempt.enter_context(due[0].open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(STEP_SECONDS)
            except OSError:
                return
            else:
                turn.push(attempt.pop_all())
                renewal.step()
                return
        renewal.step()


def _delete(folder: Path) -> None:
    """Removes a stand-in, even if a run has taken away the permissions of folders in it."""
    if folder.exists():
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        OwnFile(folder.parent, Path(folder.name)).write(None)


def _own_files(paths: Iterable[Path], places: dict[Path, Path]) -> dict[Path, OwnFile]:
    """Returns the place in a stand-in of each path that is an entry of one of the folders."""
    return {path: OwnFile(places[path.parent], Path(path.name)) for path in paths if path.parent in places}


def _remove(files: list[OwnFile]) -> None:
    for file in files:
        with suppress(OSError):
            file.write(None)


@contextmanager
def _in_step(renewal: Renewal, once_renewed: Callable[[], None]) -> Iterator[None]:
    """Passes on renewed tokens during the block, and once more after it."""
    ended = threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(STEP_SECONDS)
            with suppress(OSError):
                renewal.step()
            if not any(login.is_due for login in renewal.logins):
                once_renewed()
        renewal.release_locks()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
