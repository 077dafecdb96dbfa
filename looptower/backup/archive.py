"""A backup's file: a ZIP archive of paths in the home, and a manifest that lists them."""

import json
import os
import re
import shutil
import zipfile
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, ValidationError

from loops.errors import Invalid, Refused

FORMAT = 1
MANIFEST = "looptower-backup.json"
DATABASE, KEY, MIRRORS, DEMO = "looptower.sqlite3", "keys/root.key", "mirrors", "demo"
MAX_MANIFEST_BYTES = 256 * 1024 * 1024

# All that zipfile and its decompressors raise for bytes that are not what they should be.
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)
_ALLOWED_PATHS = re.compile(rf"{re.escape(DATABASE)}|{re.escape(KEY)}|({MIRRORS}|{DEMO})/.*", re.DOTALL)


class Manifest(BaseModel):
    format: int
    looptower: str
    created_at: datetime
    home: str
    # A folder's name ends with a slash.
    names: list[str]


class Writer:
    """Adds files to a backup's archive. `finish` must come last."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def add(self, path: Path, name: str) -> None:
        # Git has compressed its objects already.
        self._archive.write(path, name, zipfile.ZIP_STORED if "/objects/" in name else zipfile.ZIP_DEFLATED)

    def add_folder(self, folder: Path, name: str) -> None:
        """Adds the folder with its subfolders and regular files, without links or git's lock files.

        Git's objects come last, so that a push during the backup leaves no ref without its objects.
        """
        self.add(folder, name)
        for path in sorted(folder.iterdir(), key=lambda path: (path.name == "objects", path.name)):
            with suppress(FileNotFoundError):
                if path.is_symlink() or (path.suffix == ".lock" and ".git" in name):
                    continue
                if path.is_dir():
                    self.add_folder(path, f"{name}/{path.name}")
                elif path.is_file():
                    self.add(path, f"{name}/{path.name}")

    def finish(self, home: Path, key: str) -> None:
        """Adds the root key and the manifest."""
        self._archive.writestr(KEY, os.fsencode(key))
        manifest = Manifest(
            format=FORMAT,
            looptower=version("looptower"),
            created_at=datetime.now(UTC),
            home=str(home),
            names=self._archive.namelist(),
        )
        self._archive.writestr(MANIFEST, manifest.model_dump_json(indent=1), zipfile.ZIP_DEFLATED)


def unpack(file: Path, folder: Path) -> Manifest:
    """Extracts the backup into the folder, and returns its manifest. Raises Invalid unless the whole backup is sound.

    It writes nothing outside the folder, and creates no link.
    """
    if file.exists() and not file.is_file():
        raise Invalid(f"{file} is not a file.")
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                manifest = _read_manifest(archive, file)
                entries = [entry for entry in archive.infolist() if entry.filename != MANIFEST]
                _check(entries, manifest, file, folder)
                for entry in entries:
                    path = Path(archive.extract(entry, folder))
                    # The upper 16 bits of `external_attr` are the Unix mode. Only the owner's executable bit is kept.
                    path.chmod(0o700 if entry.is_dir() or entry.external_attr >> 16 & 0o100 else 0o600)
        except (*_CORRUPTION_ERRORS, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise Invalid(f"{file} is cut off, damaged or not a Looptower backup: {error}.") from None
    return manifest


def _read_manifest(archive: zipfile.ZipFile, file: Path) -> Manifest:
    if MANIFEST not in archive.namelist() or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise Invalid(f"{file} is not a Looptower backup.")
    # An unknown compression method or a negative offset would fail later, with what looks like a disk error.
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.header_offset < 0:
            raise zipfile.BadZipFile("its list of files is unreadable")
    fields = json.loads(archive.read(MANIFEST))
    # The format is checked first, since a later format may have other fields.
    if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
        raise Refused(f"{file} was made by a newer Looptower, in format {fields['format']}. Upgrade to restore it.")
    try:
        return Manifest.model_validate(fields)
    except ValidationError:
        raise zipfile.BadZipFile("its manifest is unreadable") from None


def _check(entries: list[zipfile.ZipInfo], manifest: Manifest, file: Path, folder: Path) -> None:
    names = [entry.filename for entry in entries]
    for name in names:
        if not _ALLOWED_PATHS.fullmatch(name) or {"", ".", ".."} & set(name.removesuffix("/").split("/")):
            raise Invalid(f"{file} holds a path that has no place in a backup: {name[:200]!r}.")
    if names != manifest.names or len(set(names)) != len(names) or not {DATABASE, KEY} <= set(names):
        raise zipfile.BadZipFile("its files are not those that a backup with this manifest has")
    needed, free = sum(entry.file_size for entry in entries), shutil.disk_usage(folder).free
    if needed > free:
        raise Refused(f"{file} unpacks to {needed:,} bytes, and the home's disk has room for {free:,}.")
