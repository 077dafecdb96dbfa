"""Copies the objects that one base commit reaches out of the mirror, so that a checkout can borrow only those.

A history is a list of packs. Each pack adds the objects that one commit reaches beyond the packs before it. A new
history reuses the packs that another history made for ancestors of the new base, so only new objects take disk space.
"""

import json
import os
import shutil
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harnesses import file_lock
from harnesses.atomic_write import write_atomically
from loops.git.commands import TRANSFER_TIMEOUT
from loops.git.integrity import ObjectInventory, is_sound
from loops.git.objects import Store, hash_name
from loops.git.remove_tree import remove_tree

MAX_PACKS = 20
# How many of the most recently used histories are searched for packs to share.
MAX_CANDIDATES = 8
# The first pack ends this many commits before its base, so that older bases and nearby branches can share it too.
SHARED_PACK_DISTANCE = 200


class Pack(NamedTuple):
    """One pack file of a history. With the packs before it, it holds every object that `commit` reaches."""

    commit: str
    # The file name, without `.pack` or `.idx`.
    name: str


@dataclass(frozen=True)
class History:
    """A bare git directory with no refs, which holds one base's objects and is named after that commit's id."""

    path: Path

    @property
    def base(self) -> str:
        return self.path.name

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    @property
    def store(self) -> Store:
        return Store(self.path, inventory=self._inventory)

    @property
    def last_used(self) -> float:
        return _modified_at(self.path / "used")

    @property
    def built_at(self) -> float:
        return _modified_at(self._manifest)

    @property
    def _inventory(self) -> ObjectInventory:
        return ObjectInventory(self.path)

    @property
    def _manifest(self) -> Path:
        return self.path / "packs.json"

    def is_intact(self) -> bool:
        return bool(self._packs()) and self._inventory.is_intact()

    def provide(self, mirror: Store) -> None:
        """Builds the history from the mirror's objects, unless it is already here and undamaged."""
        if not self.is_intact():
            self.path.parent.mkdir(exist_ok=True)
            with self._lock():
                if not self.is_intact():
                    self._build(mirror)
        (self.path / "used").touch()

    def remove_if_unused(self, seconds: float) -> bool:
        """Removes the history if it was not used for that long, and returns whether it did.

        Other histories keep the packs that they share with it.
        """
        with self._lock():
            if self.last_used > time.time() - seconds:
                return False
            self._inventory.discard()
            remove_tree(self.path)
            return True

    def _lock(self) -> AbstractContextManager[None]:
        return file_lock.holding(self.path.parent / "lock")

    def _packs(self) -> list[Pack]:
        try:
            return [Pack(*entry) for entry in json.loads(self._manifest.read_bytes())]
        except (FileNotFoundError, ValueError):
            return []

    def _build(self, mirror: Store) -> None:
        # Damage to this history is also damage to the others that share the same files.
        corrupt = {file.name for file in self._inventory.find_corrupt()}
        if corrupt:
            for other in list_histories(self.path.parent):
                if not all(is_sound(file) for file in (other.objects / "pack").glob("*") if file.name in corrupt):
                    other._inventory.discard()
        self._inventory.discard()
        # The folders stay, because a running sandbox has them mounted.
        Store.create(self.path, hash_name(self.base))
        (self.path / "used").touch()
        for file in (self.objects / "pack").iterdir():
            file.unlink()
        (self.path / "shallow").unlink(missing_ok=True)
        if shallow := _shallow_commits(mirror.path):
            (self.path / "shallow").write_bytes(shallow)

        packs = self._share_packs(mirror)
        if not packs and (older := mirror.resolve(f"{self.base}~{SHARED_PACK_DISTANCE}")):
            packs.append(self._write_pack(mirror, older, packs))
        if not packs or packs[-1].commit != self.base:
            packs.append(self._write_pack(mirror, self.base, packs))
        write_atomically(self._manifest, json.dumps(packs))
        self._inventory.record()

    def _share_packs(self, mirror: Store) -> list[Pack]:
        """Finds the history with the most packs for ancestors of this base, and hard-links and returns those packs."""
        others = [other for other in list_histories(self.path.parent) if other != self][:MAX_CANDIDATES]
        others = [other for other in others if _shallow_commits(other.path) == _shallow_commits(self.path)]
        if not others:
            return []
        ancestors = set(mirror.run("rev-list", self.base).decode().split())
        reusable = {other: [pack for pack in other._packs() if pack.commit in ancestors] for other in others}
        for other, packs in sorted(reusable.items(), key=lambda pair: -len(pair[1])):
            if packs and other.is_intact():
                # Git slows down with many packs, so the later half is written again as one.
                shared = packs if len(packs) < MAX_PACKS else packs[: MAX_PACKS // 2]
                for name in (f"pack/{pack.name}{suffix}" for pack in shared for suffix in (".pack", ".idx")):
                    _link_or_copy(other.objects / name, self.objects / name)
                return shared
        return []

    def _write_pack(self, mirror: Store, commit: str, earlier: list[Pack]) -> Pack:
        revisions = "".join([f"{commit}\n", *(f"^{pack.commit}\n" for pack in earlier[-1:])])
        # Git writes a temporary pack in its object folder, which must be this history's and not the mirror's. The
        # mirror is given as the working folder, so that its path needs no quoting in the list of alternates.
        env = {"GIT_OBJECT_DIRECTORY": str(self.objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": "objects"}
        checksum = Store(mirror.path, mirror.path, mirror.inventory).run(
            "pack-objects",
            *("--quiet", "--revs", "--delta-base-offset", self.objects / "pack/pack"),
            stdin=revisions.encode(),
            env=env,
            timeout=TRANSFER_TIMEOUT,
        )
        return Pack(commit, f"pack-{checksum.decode().strip()}")


def list_histories(folder: Path) -> list[History]:
    """The histories of one mirror, with the most recently used first."""
    found = [History(path) for path in folder.glob("*") if path.is_dir()]
    return sorted(found, key=lambda history: -history.last_used)


def _modified_at(file: Path) -> float:
    with suppress(FileNotFoundError):
        return file.stat().st_mtime
    return 0.0


def _shallow_commits(git_dir: Path) -> bytes:
    with suppress(FileNotFoundError):
        return (git_dir / "shallow").read_bytes()
    return b""


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
