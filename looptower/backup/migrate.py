"""Checks and migrates an unpacked backup. `restore` runs this as a program, with that folder as its home."""

import sys
from pathlib import Path

from loops.errors import Invalid, UserError
from loops.text import plural
from looptower import bootstrap
from looptower.terminal import say, warn


def main(old_home: Path, new_home: Path) -> None:
    bootstrap.load_django()
    from django.db import DatabaseError, connection

    try:
        _check_database()
        # `open_database` refuses a newer version's database, and a key that is not this database's.
        bootstrap.open_database()
        from looptower.backup import after_restore

        after_restore.relocate_demo(old_home, new_home)
        if ended := after_restore.end_interrupted_work():
            say(f"{plural(ended, 'iteration')} had work under way that is not in the backup. The inbox will ask you.")
        # The last connection to close folds the write-ahead log into the one file.
        connection.close()
    except DatabaseError as error:
        raise Invalid(f"The backup's database cannot be used: {error}.") from None


def _check_database() -> None:
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute("PRAGMA quick_check(1)")
        if (verdict := cursor.fetchone()[0]) != "ok":
            raise Invalid(f"The backup's database is damaged: {verdict}.")
        if "loops_installation" not in connection.introspection.table_names(cursor):
            raise Invalid("The backup's database is not Looptower's.")


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (UserError, OSError) as problem:
        warn(str(problem))
        sys.exit(1)
