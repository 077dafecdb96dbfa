"""Writes a backup of the embedded installation, while it runs or not."""

import os
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from harnesses import file_lock
from loops.errors import Refused
from looptower import bootstrap, home
from looptower.backup.archive import DATABASE, DEMO, MIRRORS, Writer


def save(file: Path) -> None:
    """Writes a backup to the file. The file appears whole or not at all, and never replaces another."""
    source = home.location()
    _check(source, file)
    # Nothing is migrated, so that an older version can still restore a backup made just after an upgrade.
    bootstrap.load_django()
    from looptower import rootkey

    rootkey.require()
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".looptower-backup-") as scratch:
        draft = Path(scratch, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            with zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive:
                _write(Writer(archive), source, Path(scratch))
            stream.flush()
            os.fsync(stream.fileno())
        # Creating the file claims its name, or fails. A hard link would claim and fill it at once, but many backup
        # disks have no hard links.
        file.touch(mode=0o600, exist_ok=False)
        draft.replace(file)
    flush(file.parent)


def flush(path: Path) -> None:
    """Makes a file's content, or a folder's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _check(source: Path, file: Path) -> None:
    if os.environ.get("DATABASE_URL"):
        raise Refused(
            "`looptower backup` is for the embedded installation, and DATABASE_URL is set. "
            "Back up that database with pg_dump, then the root key and each worker's `mirrors` folder."
        )
    if not (source / DATABASE).exists():
        raise Refused(f"There is no installation in {source}. Set LOOPTOWER_HOME to the one to back up.")
    if os.path.lexists(file):
        raise Refused(f"{file} already exists. Give another name, or remove it first.")
    if not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise Refused(f"Cannot write {file}: {file.parent} is not a folder that you can write to.")
    if any(file.resolve().is_relative_to((source / name).resolve()) for name in (MIRRORS, DEMO)):
        raise Refused(f"{file} would be inside what is backed up. Give another folder.")


def _write(writer: Writer, source: Path, scratch: Path) -> None:
    # The database is copied before the mirrors. A base commit is pinned in its mirror before a row names it, and no pin
    # is ever removed, so the mirrors hold every base that the copy names.
    try:
        with closing(sqlite3.connect(source / DATABASE, timeout=30)) as database:
            database.execute("VACUUM INTO CAST(? AS TEXT)", [os.fsencode(scratch / DATABASE)])
    except sqlite3.Error as error:
        raise Refused(f"Cannot copy the database: {error}.") from None
    writer.add(scratch / DATABASE, DATABASE)
    (scratch / DATABASE).unlink()
    for mirror in sorted((source / MIRRORS).glob("*.git")):
        # The lock that every writer of this mirror takes.
        with file_lock.holding(mirror.with_suffix(".lock")):
            writer.add_folder(mirror, f"{MIRRORS}/{mirror.name}")
    if (source / DEMO).is_dir():
        writer.add_folder(source / DEMO, DEMO)
    writer.finish(source, home.root_key(source))
