"""Lets Django empty the test database, which refuses to delete receipts."""

from contextlib import contextmanager

import pytest
from django.db import connection, transaction
from django.db.backends.base.operations import BaseDatabaseOperations

from receipts import guards


@contextmanager
def unguarded():
    """Acts as the database's owner could: drops the triggers, and afterwards puts them back."""
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DROP FUNCTION IF EXISTS receipts_refuse CASCADE")
        else:
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name GLOB 'receipts_*'")
            for (name,) in cursor.fetchall():
                cursor.execute(f"DROP TRIGGER {name}")
        yield
        guards.install(connection.alias)


@pytest.fixture(scope="session", autouse=True)
def flush_past_the_guards():
    with pytest.MonkeyPatch.context() as patch:
        flush = unguarded()(BaseDatabaseOperations.execute_sql_flush)
        patch.setattr(BaseDatabaseOperations, "execute_sql_flush", flush)
        yield
