"""Puts copies of the operator's package settings and of the agent's login in a run's own folders, for one run."""

import fcntl
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harnesses import file_lock
from harnesses.protocol.job import Login, SandboxSpec
from harnesses.sandbox import agent_login, settings_copies
from harnesses.sandbox.file_access import own_home
from harnesses.sandbox.interface import Needs
from harnesses.sandbox.own_files import OwnFile
from harnesses.sandbox.renewal import Renewal

STEP_SECONDS = 0.05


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
    store, folders = agent_login.store(spec, login), agent_login.stand_ins(spec, login)
    is_shared = agent_login.is_shared(spec, login)
    places = {home.resolve(): own_home(spec)} | folders
    logins, locks = _own_files(login.renewed, places), _own_files(login.locks, places)
    copies = _own_files(list(login.copies), places)
    renewal = Renewal(store, logins, locks)
    with ExitStack() as stack:
        if is_shared:
            stack.enter_context(_using(store))
        for folder in folders.values():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What is in a shared folder goes with the folder.
        lent = [own for own in (*copies.values(), *logins.values()) if not (is_shared and store in own.folder.parents)]
        stack.callback(_remove, lent)
        for path, own in copies.items():
            own.write(login.copies[path])
        if logins:
            renewal.step(afresh=True)
            stack.enter_context(_in_step(renewal))
        yield


def _own_files(paths: list[Path], places: dict[Path, Path]) -> dict[Path, OwnFile]:
    """Returns the place in a stand-in of each path that is an entry of one of the folders."""
    return {path: OwnFile(places[path.parent], Path(path.name)) for path in paths if path.parent in places}


def _remove(files: list[OwnFile]) -> None:
    for file in files:
        with suppress(OSError):
            file.write(None)


@contextmanager
def _in_step(renewal: Renewal) -> Iterator[None]:
    """Passes on renewed tokens during the block, and once more after it."""
    ended = threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(STEP_SECONDS)
            with suppress(OSError):
                renewal.step()
        with suppress(OSError):
            renewal.release_locks()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def _using(store: Path) -> Iterator[None]:
    """Provides a folder that several runs share. The last one to leave removes it."""
    while True:
        store.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            status = store.lstat()
            if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
                raise PermissionError(f"{store} must be a folder that only this user can use")
            users = file_lock.acquire(store / "users.lock", shared=True)
            # The last user may have removed the folder while this one waited.
            if os.fstat(users.fileno()).st_nlink and store.exists() and store.lstat().st_ino == status.st_ino:
                break
            users.close()
    with users:
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(store.rename(f"{store}-{os.urandom(4).hex()}"), ignore_errors=True)
