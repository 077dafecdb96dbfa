"""Keeps a run's copy of a login in step with the operator's file. Once a token is renewed, only the new one works.

Nothing but tokens and their dates ever goes back to the operator's file.
"""

import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harnesses import file_lock
from harnesses.protocol import run_folder
from harnesses.sandbox.agent_login import short_hash
from harnesses.sandbox.own_files import OwnFile

_TOKEN_FIELD = re.compile(r"(?i)(access|refresh|id)(_?token)?|agent_key|last_refresh|\w*(expir|obtained_at)\w*")
# An agent touches its lock every few seconds. One that is older was left by a process that has died.
STALE_LOCK_SECONDS = 60.0


class Renewal:
    """Its records are files in `store`, so that several runs can look after the same copies."""

    def __init__(self, store: Path, logins: Mapping[Path, OwnFile], locks: Mapping[Path, OwnFile]) -> None:
        self._store = store
        self._logins = logins
        self._locks = locks

    def step(self, *, afresh: bool = False) -> None:
        """Passes on each change. With `afresh`, a copy then equals the operator's file, whatever a run did to it."""
        with file_lock.holding(self._store / "step.lock"):
            # The locks are read first and released last, so that whoever gets one next finds the new token.
            held = {real: (_is_fresh(_status(real)), _is_fresh(copy.status())) for real, copy in self._locks.items()}
            for real, copy in self._logins.items():
                self._pass_on_login(real, copy, afresh)
            for real, copy in self._locks.items():
                with suppress(OSError):
                    self._pass_on_lock(real, copy, *held[real])

    def release_locks(self) -> None:
        """Removes the locks that were made for others. Any run that goes on makes them again."""
        with file_lock.holding(self._store / "step.lock"):
            for real, copy in self._locks.items():
                with suppress(OSError):
                    self._pass_on_lock(real, copy, False, False)

    def _pass_on_login(self, real: Path, copy: OwnFile, afresh: bool) -> None:
        record = self._store / f"{short_hash(real)}.json"
        before = run_folder.read(record) or [None, None]
        theirs, ours = _text(real), copy.read()
        if short_hash(theirs) != before[0]:
            afresh = True
        elif short_hash(ours) != before[1] and theirs and ours and (renewed := with_tokens_of(theirs, ours)):
            _replace(real.resolve(), theirs := renewed)
        if afresh and ours != theirs:
            copy.write(ours := theirs)
        if (after := [short_hash(theirs), short_hash(ours)]) != before:
            run_folder.write(record, after)

    def _pass_on_lock(self, real: Path, copy: OwnFile, is_held_outside: bool, is_held_inside: bool) -> None:
        """Makes a lock on one side for as long as an agent holds it on the other."""
        sides = (("outside", OwnFile(real.parent, Path(real.name)), is_held_inside), ("inside", copy, is_held_outside))
        marks = {side: self._store / f"{short_hash(copy)}.{side}" for side, _, _ in sides}
        made = [side for side, mark in marks.items() if mark.exists()]
        for side, lock, is_wanted in sides:
            if side not in made and (made or not is_wanted):
                continue
            with lock.parent() as parent:
                if side not in made:
                    os.mkdir(lock.name, dir_fd=parent)
                    marks[side].touch()
                elif is_wanted and lock.status():
                    os.utime(lock.name, dir_fd=parent, follow_symlinks=False)
                else:
                    marks[side].unlink()
                    os.rmdir(lock.name, dir_fd=parent)


def with_tokens_of(original: str, changed: str) -> str | None:
    """Returns the original login with the other's tokens, or None if there is no new token to take."""
    if not original.lstrip().startswith("{"):
        # The file is nothing but a token.
        return changed if changed != original and re.fullmatch(r"[\w .~+/=-]+\n?", changed) else None
    try:
        before = json.loads(original)
        after = _merged(before, json.loads(changed))
    except (ValueError, RecursionError):
        return None
    return json.dumps(after, indent=2) if after != before else None


def _merged(original: Any, changed: Any) -> Any:
    if isinstance(original, list) and isinstance(changed, list) and len(original) == len(changed):
        return list(map(_merged, original, changed))
    if not (isinstance(original, dict) and isinstance(changed, dict)):
        return original
    tokens = {
        name: value
        for name, value in changed.items()
        if _TOKEN_FIELD.fullmatch(name) and _is_token(value) and not isinstance(original.get(name), dict | list)
    }
    return {name: _merged(value, changed.get(name)) for name, value in original.items()} | tokens


def _is_token(value: object) -> bool:
    return bool(value) and (type(value) in (str, int) or (type(value) is float and abs(value) < 1e18))


def _replace(path: Path, text: str) -> None:
    """Replaces the operator's file in one step, with one that only the user can read."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}.draft")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(os.fsencode(text))
        draft.replace(path)
    except OSError:
        # A file that is mounted into a container cannot be replaced.
        draft.unlink(missing_ok=True)
        path.write_bytes(os.fsencode(text))


def _text(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes())
    except FileNotFoundError:
        return None


def _status(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.lstat()
    return None


def _is_fresh(lock: os.stat_result | None) -> bool:
    return lock is not None and abs(time.time() - lock.st_mtime) < STALE_LOCK_SECONDS
