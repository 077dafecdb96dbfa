"""Keeps a run's copy of a login in step with the operator's file. Once a token is renewed, only the new one works.

Nothing but tokens and their dates ever goes back to the operator's file. Other runs get them from there.
"""

import errno
import fcntl
import json
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harnesses.sandbox.own_files import OwnFile

_TOKEN_FIELD = re.compile(
    r"(?i)access|refresh|(access|refresh|id)_?token|agent_key|last_refresh|\w*(expir|obtained_at)\w*"
)
# An agent touches its lock every few seconds. One that is older was left by a process that has died.
STALE_LOCK_SECONDS = 60.0
# Claude Code renews a token this long before it expires.
EARLY_SECONDS = 300.0
BACKUP_SUFFIX = ".before-renewal"
# These errors say that a folder takes no new file, or that a file is mounted by itself, as in a container.
_NOT_REPLACEABLE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)


class LentLogin:
    """A run's copy of the `entries` of a login's file, or with None, of all its entries."""

    def __init__(self, real: Path, copy: OwnFile, entries: Collection[str] | None) -> None:
        self.real, self._copy, self._entries = real, copy, entries
        # The operator's entries as the run last got them, and the two files' texts after the last step.
        self._given: dict[str, Any] | None = None
        self._seen: tuple[str | None, str | None] = None, None
        self._is_backed_up = False

    @property
    def is_due(self) -> bool:
        """Whether the agent would renew the login as soon as it starts."""
        expiry = re.search(r'"expiresAt": (\d+)', json.dumps(self._given))
        return expiry is not None and int(expiry[1]) < (time.time() + EARLY_SECONDS) * 1000

    def step(self) -> None:
        """Passes on the changes on both sides. A step that fails or meets a half-written file is left to the next."""
        if (_text(self.real), self._copy.read()) == self._seen:
            return
        with _among_runs(self.real.parent):
            theirs, ours = _text(self.real), self._copy.read()
            login, changed = _parsed(theirs), _parsed(ours)
            if theirs is not None and login is None:
                return
            if ours is not None and changed is None and ours != self._seen[1]:
                self._seen = None, ours
                return
            is_outdated = self._part_of(login) != self._given
            if theirs and (renewed := with_renewed_tokens(login, self._given, changed)) != login:
                self._back_up(theirs)
                if _text(self.real) != theirs:
                    return
                login, theirs = renewed, json.dumps(renewed, indent=2)
                _replace(self.real.resolve(), theirs)
            part = self._part_of(login)
            if is_outdated:
                if self._copy.read() != ours:
                    return
                self._copy.write(ours := None if part is None else json.dumps(part, indent=2))
            self._given, self._seen = part, (theirs, ours)

    def _part_of(self, login: dict[str, Any] | None) -> dict[str, Any] | None:
        if login is None or self._entries is None:
            return login
        return {name: value for name, value in login.items() if name in self._entries}

    def _back_up(self, text: str) -> None:
        """Keeps the login as it was before the run first changed it, since nothing tells a token from junk."""
        if not self._is_backed_up:
            # Saving a real token matters more than its backup.
            with suppress(OSError):
                _replace(self.real.with_name(self.real.name + BACKUP_SUFFIX), text)
                self._is_backed_up = True


@dataclass
class PassedLock:
    """A folder that an agent makes while it renews. It is made on one side while an agent holds it on the other."""

    outside: OwnFile
    inside: OwnFile
    _made: OwnFile | None = None

    def wanted(self) -> OwnFile | None:
        """Returns the side that needs the lock because the other side holds it."""
        for held, other in ((self.outside, self.inside), (self.inside, self.outside)):
            if held != self._made and self._made in (None, other) and _is_fresh(held):
                return other
        return None

    def keep_only(self, wanted: OwnFile | None) -> None:
        if (made := self._made) and (made != wanted or not made.status()):
            self._made = None
            with made.parent() as parent:
                os.rmdir(made.name, dir_fd=parent)
        if wanted:
            with wanted.parent() as parent:
                if not self._made:
                    if wanted.status() and not _is_fresh(wanted):
                        os.rmdir(wanted.name, dir_fd=parent)
                    os.mkdir(wanted.name, dir_fd=parent)
                    self._made = wanted
                os.utime(wanted.name, dir_fd=parent, follow_symlinks=False)


@dataclass(frozen=True)
class Renewal:
    logins: list[LentLogin]
    locks: list[PassedLock]

    def step(self) -> None:
        # The locks are read first and released last, so that whoever gets one next finds the new token.
        wanted = [lock.wanted() for lock in self.locks]
        for login in self.logins:
            login.step()
        for lock, side in zip(self.locks, wanted, strict=True):
            with suppress(OSError):
                lock.keep_only(side)

    def release_locks(self) -> None:
        for lock in self.locks:
            with suppress(OSError):
                lock.keep_only(None)


def with_renewed_tokens(current: Any, given: Any, changed: Any) -> Any:
    """Returns the operator's `current` login with the tokens that a run has `changed` in what it was `given`.

    Only a field that the run was given can change, and it keeps its type. In an entry whose tokens have changed on
    both sides, the operator's stay.
    """
    versions = current, given, changed
    if all(isinstance(each, list) for each in versions) and len(current) == len(given) == len(changed):
        return list(map(with_renewed_tokens, *versions))
    if not all(isinstance(each, dict) for each in versions):
        return current
    merged = {name: with_renewed_tokens(value, given.get(name), changed.get(name)) for name, value in current.items()}
    tokens = {
        name: old for name, old in given.items() if _TOKEN_FIELD.fullmatch(name) and type(old) in (str, int, float)
    }
    if all(current.get(name) == old for name, old in tokens.items()):
        merged |= {name: changed[name] for name, old in tokens.items() if _can_replace(old, changed.get(name))}
    return merged


def _can_replace(old: object, new: Any) -> bool:
    if isinstance(old, str):
        return isinstance(new, str) and bool(new) and new.isascii() and new.isprintable()
    # JSON has one type of number.
    return type(new) in (int, float) and 0 < new < 1e18


@contextmanager
def _among_runs(folder: Path) -> Iterator[None]:
    """Lets one run at a time change a login in the operator's folder, where its file system can lock a folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _replace(path: Path, text: str) -> None:
    """Replaces the operator's file in one step, with one that only the user can read."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}.draft")
    try:
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        if error.errno not in _NOT_REPLACEABLE:
            raise
        _overwrite(path, os.fsencode(text))


def _overwrite(path: Path, content: bytes) -> None:
    """Writes JSON in place. The file first grows by spaces, so that a full disk leaves its old value whole."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b" " * (len(content) - size))
        file.flush()
        file.seek(0)
        file.write(content.ljust(size))


def _text(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes())
    except FileNotFoundError:
        return None


def _parsed(text: str | None) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(login := json.loads((text or "").removeprefix("\ufeff")), dict):
            return login
    return None


def _is_fresh(lock: OwnFile) -> bool:
    status = lock.status()
    return status is not None and abs(time.time() - status.st_mtime) < STALE_LOCK_SECONDS
