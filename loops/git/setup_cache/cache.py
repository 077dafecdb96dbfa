"""A checkout for checks that is put back as setup left it, which is far quicker than making another.

A file's stamp shows any change to it, so whatever a check has touched is removed, and git writes the committed files
again. If a check has touched what setup made in the checkout, or at any other doubt, the checkout is made anew.
Without a setup the result equals a new checkout. With one it may not, since setup ran on other files.
"""

import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from loops.git.checkouts import check_out, lay_down_git
from loops.git.commands import join_records
from loops.git.commits import CommitBundle
from loops.git.errors import GitError
from loops.git.mirror.mirror import Mirror
from loops.git.objects import SUBMODULE, Changes, Store, TreeEntry, changed
from loops.git.remove_tree import explained, remove_tree
from loops.git.scan import FOLDER, differing, folders_of, is_within, let_clock_tick, stamp_of, stamps_in
from loops.git.setup_cache import setup_inputs
from loops.git.workspace.manifest import as_changes

CHECKOUT = "checkout"
GIT = f"{CHECKOUT}/.git"

_GUARD = threading.Lock()
_TURNS: "WeakValueDictionary[Path, threading.Lock]" = WeakValueDictionary()


@dataclass
class State:
    """Paths are relative to the folder that holds the checkout and its private folder."""

    # Only the same recipe and base can use it.
    key: list[str]
    changes: Changes
    stamps: dict[str, str]
    # The topmost paths that setup made, changed or removed.
    made: list[str] = field(default_factory=list)
    setup_seconds: float = 0
    # What a sweep found missing or had to remove. None until there has been one.
    gone: list[str] | None = None

    @classmethod
    def load(cls, text: bytes) -> Self:
        saved = json.loads(text)
        return cls(**saved | {"changes": as_changes(saved["changes"])})

    def __str__(self) -> str:
        return json.dumps(vars(self))


def turn_at(folder: Path) -> threading.Lock:
    """Such a folder belongs to one process, whose threads take turns."""
    with _GUARD:
        return _TURNS.setdefault(folder, threading.Lock())


class Pristine:
    """Use it while holding `turn_at`. Another instance can use the checkout only after `put_away`."""

    def __init__(self, folder: Path, mirror: Mirror, recipe: str, setup: str) -> None:
        self.folder, self._mirror, self._recipe, self._setup = folder.absolute(), mirror, recipe, setup
        self._live = self.folder / "live"
        self.checkout, self.private = self._live / CHECKOUT, self._live / "private"
        self._index, self._stored = self.folder / "index", self.folder / "state.json"
        self._state: State | None = None

    def create(self, work: CommitBundle, set_up: Callable[[], bool]) -> None:
        """`set_up` says whether it passed."""
        self.remove()
        with explained("make a checkout"):
            _, changes, is_plain = check_out(self.checkout, self._mirror, work, work)
            shutil.copyfile(self._live / GIT / "index", self._index)
            state = State([self._recipe, work.base], changes, self._survey() if is_plain else {})
            let_clock_tick(self.folder / "clock")
        began = time.monotonic()
        if not (set_up() and is_plain):
            return
        state.setup_seconds = time.monotonic() - began
        # Such as an unreadable folder among what setup made.
        with suppress(OSError):
            if self._setup:
                before, state.stamps = state.stamps, self._survey()
                state.made = _topmost(differing(before, state.stamps))
                let_clock_tick(self.folder / "clock")
            self._state = state

    def reuse(self, work: CommitBundle, *, least_setup_seconds: float = 0) -> bool:
        """Whether the checkout now holds the work, beside what setup made. A quicker setup is not worth reusing."""
        with suppress(OSError, GitError, ValueError):
            state = self._take()
            is_fit = state and state.key == [self._recipe, work.base] and state.setup_seconds >= least_setup_seconds
            if state and is_fit and self._turn_into(state, work):
                self._state = state
        return self._state is not None

    def put_away(self, *, is_sealed: bool) -> None:
        """Keeps it for another use. If it `is_sealed`, nothing can write here until then, so it is swept now."""
        with suppress(OSError, GitError, ValueError):
            if state := self._take():
                if is_sealed:
                    # The goal's settlement shares this interpreter, and goes first.
                    time.sleep(min(0.15, len(state.stamps) / 30_000))
                    self._sweep(state)
                self._stored.write_text(str(state))
                return
        self.remove()

    def remove(self) -> None:
        self._state = None
        self._stored.unlink(missing_ok=True)
        remove_tree(self.folder)

    def _take(self) -> State | None:
        state, self._state = self._state, None
        if state is None and self._stored.exists():
            text = self._stored.read_bytes()
            self._stored.unlink()
            return State.load(text)
        return state

    def _survey(self, known: dict[str, str] | None = None) -> dict[str, str]:
        """With `known`, it enters no folder that is new or has changed."""
        stamps, folders = dict[str, str](), [""]
        while folders:
            found = stamps_in(self._live, folders.pop())
            found.pop(GIT, None)
            inner = {
                path: stamp + _attributes(self._live / path) for path, stamp in found.items() if stamp[0] == FOLDER
            }
            stamps |= found
            stamps |= inner
            folders += (path for path, stamp in inner.items() if not known or known.get(path) == stamp)
        return stamps

    def _sweep(self, state: State) -> None:
        if state.gone is None:
            state.gone = _topmost(differing(self._survey(state.stamps), state.stamps))
            # If the checkout itself is a link by now, it has to go before anything below it is named.
            _remove(self._live / path for path in state.gone)
        remove_tree(self._live / GIT)

    def _turn_into(self, state: State, work: CommitBundle) -> bool:
        self._sweep(state)
        store = lay_down_git(self.checkout, self._mirror, work)
        base, changes = store.at_base(work.base), store.changes(work.base, work.commit)
        old, new = changed(base, state.changes), changed(base, changes)
        paths = {path for path in state.changes | changes if old.get(path) != new.get(path)}
        placed = {f"{CHECKOUT}/{path}" for path in paths}
        # The private folder holds caches, and mount points that each sandbox makes anew. It can do without them.
        made = {path for path in state.made if is_within(path, {CHECKOUT})}
        gone = {*(state.gone or ())}
        # What a check added was only removed. What it changed or removed must be written again.
        to_write = placed | (gone & state.stamps.keys())
        if (
            any(path.endswith(".gitattributes") or (path in new and new[path].mode == SUBMODULE) for path in paths)
            or any(is_within(path, made) for path in to_write)
            or not to_write.isdisjoint(folders_of(made))
            or (self._setup and setup_inputs.are_touched(self._setup, paths))
        ):
            return False
        self._write(store, new, paths, gone & state.stamps.keys(), state.stamps)
        self._stamp_again(state.stamps, to_write, folders_of(placed))
        state.changes, state.gone = changes, None
        let_clock_tick(self.folder / "clock")
        return True

    def _write(
        self, store: Store, new: dict[str, TreeEntry], paths: set[str], gone: set[str], stamps: dict[str, str]
    ) -> None:
        """Has git write the files at these paths, and those that are gone, without a look at any other."""
        dropped = {path for path in paths if path not in new}
        _remove(self.checkout / path for path in dropped)
        for folder in sorted(folders_of(dropped), reverse=True):
            with suppress(OSError):
                (self.checkout / folder).rmdir()
        has_lost_a_folder = any(stamps.get(path, " ")[0] == FOLDER for path in gone)
        lost = new if has_lost_a_folder else (path.partition("/")[2] for path in gone)
        wanted = (paths - dropped) | {path for path in lost if path in new and is_within(f"{CHECKOUT}/{path}", gone)}
        index = {"GIT_INDEX_FILE": str(self._index)}
        if paths:
            store.put_in_index({path: new.get(path) for path in paths}, env=index)
        if wanted:
            store.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=join_records(wanted), env=index)
        shutil.copyfile(self._index, store.path / "index")

    def _stamp_again(self, stamps: dict[str, str], paths: set[str], around: set[str]) -> None:
        """The paths with all that is below them, and the folders `around` them by themselves."""
        if folders := {path for path in paths if stamps.get(path, " ")[0] == FOLDER}:
            for path in [path for path in stamps if is_within(path, folders)]:
                del stamps[path]
        left = [*paths, *around]
        while left:
            path = left.pop()
            try:
                stamps[path] = stamp_of((self._live / path).lstat())
            except (FileNotFoundError, NotADirectoryError):
                stamps.pop(path, None)
                continue
            if stamps[path][0] == FOLDER:
                stamps[path] += _attributes(self._live / path)
                left += stamps_in(self._live, path).keys() - {GIT} if is_within(path, paths) else ()


def _attributes(folder: Path) -> str:
    """Extended ones, such as ACLs. A folder's change time cannot tell of these, since each new entry moves it too."""
    with suppress(OSError):
        if sys.platform == "linux":
            return "".join(f" {name}={os.getxattr(folder, name).hex()}" for name in sorted(os.listxattr(folder)))
    return ""


def _topmost(paths: Collection[str]) -> list[str]:
    return [path for path in paths if not is_within(path.rpartition("/")[0], paths)]


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except (IsADirectoryError, PermissionError):
            remove_tree(path)
