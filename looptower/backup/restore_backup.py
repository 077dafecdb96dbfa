"""Makes an installation from a backup. Everything is prepared in a staging folder, and only then moved into place."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harnesses import file_lock
from loops.errors import Refused
from loops.git.remove_tree import remove_tree
from looptower import bootstrap, home
from looptower.backup import archive, contents
from looptower.backup.archive import DATABASE, DEMO, KEY, MIRRORS
from looptower.backup.create_backup import flush

STAGE = "restoring"
# A marker file in the staging folder, from the first move on. If a restore is killed after that, the marker tells the
# next restore that the folders in the home came from the backup.
MOVING = "moving"


def restore(file: Path) -> tuple[archive.Manifest, str]:
    """Restores the backup into an empty home. Returns its manifest, and a message on iterations that were running."""
    target = bootstrap.make_home()
    stage = target / STAGE
    home_lock = file_lock.try_acquire(home.lock_file("up"))
    if home_lock is None:
        raise Refused(f"Looptower is running on the home {target}. Stop it, or set LOOPTOWER_HOME to a new folder.")
    with home_lock, file_lock.holding(home.lock_file("migrate")):
        _clear_after_a_kill(target)
        _require_no_data(target)
        stage.mkdir(mode=0o700)
        try:
            manifest = archive.unpack(file, stage)
            key = _key_in(stage)
            message = _migrate_stage(stage, key, manifest.home, target)
            for path in stage.rglob("*"):
                flush(path)
            if os.environ.get("DATABASE_URL"):
                _restore_into_postgresql(stage, target, key)
            else:
                (stage / MOVING).touch()
                with _moved(stage, target, [MIRRORS, DEMO, KEY, f"{DATABASE}-wal", f"{DATABASE}-shm", DATABASE]):
                    pass
        finally:
            (stage / MOVING).unlink(missing_ok=True)
            remove_tree(stage)
    return manifest, message


def _clear_after_a_kill(target: Path) -> None:
    """Removes what an earlier restore left behind when it was killed."""
    stage = target / STAGE
    if (stage / MOVING).exists() and (stage / DATABASE).exists():
        _require_empty_database(target)
        for name in (MIRRORS, DEMO):
            remove_tree(target / name)
    remove_tree(stage)


def _require_no_data(target: Path) -> None:
    _require_empty_database(target)
    for name in (MIRRORS, DEMO, "workspaces"):
        if any((target / name).glob("*")):
            raise _occupied(target, f"the folder `{name}`")


def _require_empty_database(target: Path) -> None:
    if not (target / DATABASE).exists():
        return
    try:
        with closing(sqlite3.connect(target / DATABASE, timeout=1)) as database:
            # This fails while any other process has it open, such as a lone `looptower web`.
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
            found = contents.data_in(database.cursor(), tables)
    except sqlite3.Error as error:
        raise Refused(
            f"Cannot tell whether {target / DATABASE} is unused: {error}. "
            "Stop what runs there, or set LOOPTOWER_HOME to a new folder."
        ) from None
    if found:
        raise _occupied(target, found)


def _occupied(target: Path, found: str) -> Refused:
    return Refused(f"The home {target} already has data ({found}). Set LOOPTOWER_HOME to a new folder.")


def _key_in(stage: Path) -> str:
    key, given = os.fsdecode((stage / KEY).read_bytes()), os.environ.get("LOOPTOWER_KEY")
    if given and given != key:
        raise Refused("LOOPTOWER_KEY is not the root key in this backup. Unset it, or set it to that key.")
    if not given and key != key.strip():
        raise Refused("This backup's root key starts or ends with white space. Set LOOPTOWER_KEY to it, as it was.")
    return key


def _migrate_stage(stage: Path, key: str, old_home: str, target: Path) -> str:
    """Runs `backup.migrate` on the staging folder, and returns what it printed.

    That process has the staging folder as its home, so migrations and models see nothing but the backup.
    """
    env = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "BROKER_URL")}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "looptower.backup.migrate", old_home, target],
        env=env | {"LOOPTOWER_HOME": str(stage), "LOOPTOWER_KEY": key},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise Refused(f"{done.stderr.strip()}\nNothing was restored.")
    return done.stdout.strip()


def _restore_into_postgresql(stage: Path, target: Path, key: str) -> None:
    """Loads the backup's rows into PostgreSQL, and moves its files into the home."""
    os.environ["LOOPTOWER_KEY"] = key
    bootstrap.load_django()
    from looptower.backup import copy_rows

    # The files are moved before the commit, and moved back if that fails.
    with ExitStack() as moves, copy_rows.loaded(stage / DATABASE):
        moves.enter_context(_moved(stage, target, [MIRRORS, DEMO, KEY]))


@contextmanager
def _moved(stage: Path, target: Path, names: list[str]) -> Iterator[None]:
    """Puts the stage's paths in place of the home's, in order. Any failure puts everything back."""
    (target / KEY).parent.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as undo:

        def move(source: Path, destination: Path) -> None:
            if os.path.lexists(source):
                source.rename(destination)
                undo.callback(destination.rename, source)

        for name in names:
            move(target / name, _path_for_replaced(stage, target, name))
            move(stage / name, target / name)
        for folder in ((target / KEY).parent, target):
            flush(folder)
        yield
        undo.pop_all()


def _path_for_replaced(stage: Path, target: Path, name: str) -> Path:
    """Returns where to move the home's own copy of `name`. An existing root key is kept, and the rest is discarded."""
    if name == KEY and (target / KEY).exists():
        # The existing file may be the only copy of the key to some other database.
        return Path(tempfile.mkdtemp(dir=(target / KEY).parent, prefix="replaced-"), "root.key")
    return stage / f"replaced-{Path(name).name}"
