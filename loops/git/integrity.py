"""Notices damage to a folder of git objects, without reading all of it each time."""

import hashlib
import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harnesses.atomic_write import write_atomically

CHUNK_BYTES = 1024 * 1024
# Loose objects, and the files that end in a checksum of their own content. Git's temporary files do not match.
_OBJECT_FILE = re.compile(
    r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx|rev|bitmap)|pack/multi-pack-index|info/commit-graph"
)


@dataclass(frozen=True)
class ObjectInventory:
    """A record of the size and modification time of each object file, from when it was last found to be sound."""

    git_dir: Path

    @property
    def objects(self) -> Path:
        return self.git_dir / "objects"

    @property
    def file(self) -> Path:
        """The record's file. It is outside the git directory, so readers can update it while a backup copies that."""
        return self.git_dir.with_suffix(".inventory")

    def is_intact(self) -> bool:
        """Whether every recorded file is still there and no file is corrupt. False if there is no record.

        Only new and changed files are read. A changed time alone is no damage, since git touches files that it reuses.
        """
        recorded, present = self._load(), self._list_files()
        if recorded is None or recorded.keys() - present.keys():
            return False
        if recorded == present:
            return True
        if not all(is_sound(self.objects / name) for name in present if present[name] != recorded.get(name)):
            return False
        write_atomically(self.file, json.dumps(present))
        return True

    def find_corrupt(self) -> list[Path]:
        """Reads every file, and returns those whose content does not match their checksum."""
        return [self.objects / name for name in self._list_files() if not is_sound(self.objects / name)]

    def record(self) -> None:
        """Records the files that are there now as sound."""
        write_atomically(self.file, json.dumps(self._list_files()))

    def discard(self) -> None:
        """Forgets the record, so that the next user of the objects checks all of them."""
        self.file.unlink(missing_ok=True)

    def _load(self) -> dict[str, list[int]] | None:
        try:
            return dict(json.loads(self.file.read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def _list_files(self) -> dict[str, list[int]]:
        found = {}
        for folder in _list_folder(str(self.objects)):
            for entry in _list_folder(folder.path):
                name = f"{folder.name}/{entry.name}"
                if _OBJECT_FILE.fullmatch(name):
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        found[name] = [status.st_size, status.st_mtime_ns]
        return found


def is_sound(file: Path) -> bool:
    """Whether a loose object matches its name, or a pack, an index or the like matches its closing checksum."""
    try:
        if file.parent.name in ("pack", "info"):
            return _ends_in_checksum(file, "sha1") or _ends_in_checksum(file, "sha256")
        return _matches_name(file)
    except (OSError, zlib.error):
        return False


def _list_folder(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _ends_in_checksum(file: Path, algorithm: str) -> bool:
    digest = hashlib.new(algorithm)
    left = file.stat().st_size - digest.digest_size
    with file.open("rb") as content:
        while left > 0 and (chunk := content.read(min(left, CHUNK_BYTES))):
            digest.update(chunk)
            left -= len(chunk)
        return content.read() == digest.digest()


def _matches_name(file: Path) -> bool:
    object_id = file.parent.name + file.name
    digest, inflater = hashlib.new("sha256" if len(object_id) == 64 else "sha1"), zlib.decompressobj()
    with file.open("rb") as content:
        # Small pieces bound the memory that a highly compressed object takes.
        while chunk := content.read(16 * 1024):
            digest.update(inflater.decompress(chunk))
    return inflater.eof and not inflater.unused_data and digest.hexdigest() == object_id
