"""Loads a backup's SQLite database, already migrated to this version, into PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.core.management.color import no_style
from django.db import Error, connection, connections, models, transaction

from loops.errors import Refused
from loops.installation import heartbeats
from looptower import database
from looptower.backup import contents

SOURCE = "backup"
BATCH = 200


@contextmanager
def loaded(file: Path) -> Iterator[None]:
    """Copies every row from the SQLite file in one transaction, which commits when the `with` block ends."""
    if connection.vendor != "postgresql":
        raise Refused("DATABASE_URL must name a PostgreSQL database. Unset it to restore an embedded installation.")
    source = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": file}}
    connections.settings[SOURCE] = connections.configure_settings(source)["default"]
    all_models = [each for each in apps.get_models(include_auto_created=True) if not each._meta.proxy]
    tables = [connection.ops.quote_name(model._meta.db_table) for model in all_models]
    try:
        _require_no_data()
        database.migrate()
        with transaction.atomic(), connection.cursor() as cursor:
            if heartbeats.alive():
                raise Refused("Looptower is running on the database at DATABASE_URL. Stop it first.")
            cursor.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
            _require_no_data()
            # Migrating adds rows, such as permissions, under other ids than the backup's. Foreign keys are checked at
            # the commit.
            for table in tables:
                cursor.execute(f"DELETE FROM {table}")
            for model, table in zip(all_models, tables, strict=True):
                _copy(model, table)
            for statement in connection.ops.sequence_reset_sql(no_style(), all_models):
                cursor.execute(statement)
            yield
    except Error as error:
        raise Refused(f"Cannot load the database at DATABASE_URL: {error}\nNothing was restored.") from None
    finally:
        connections[SOURCE].close()


def _require_no_data() -> None:
    with connection.cursor() as cursor:
        if found := contents.data_in(cursor, connection.introspection.table_names(cursor)):
            raise Refused(f"The database at DATABASE_URL already has data ({found}). Give an empty one.")


def _copy(model: type[models.Model], table: str) -> None:
    """Copies one table's rows with COPY. Saving model instances would give some of their fields today's time."""
    fields = [field for field in model._meta.fields if field.column]
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    rows = model._base_manager.using(SOURCE).order_by().values_list(*(field.attname for field in fields))
    is_bulky = any(isinstance(field, models.BinaryField) for field in fields)
    target = connections["default"]
    statement = f"COPY {table} ({columns}) FROM STDIN"
    with target.cursor() as cursor, target.wrap_database_errors, cursor.cursor.copy(statement) as copy:
        for row in rows.iterator(chunk_size=1 if is_bulky else BATCH):
            copy.write_row([field.get_db_prep_save(each, target) for field, each in zip(fields, row, strict=True)])
