"""Triggers with which the database itself refuses to change a receipt or an event."""

from collections.abc import Iterator
from typing import Any

from django.db import connections, transaction

RECEIPTS, EVENTS = "receipts_receipt", "receipts_event"
# Events may be deleted, so that old ones need not be kept for ever.
REFUSED = {RECEIPTS: ["update", "delete"], EVENTS: ["update"]}
# Every key on which SQLite's INSERT OR REPLACE could displace a row, which it does without firing a delete trigger.
UNIQUE = {
    RECEIPTS: [["rowid"], ["id"], ["chain", "position"], ["kind", "subject"]],
    EVENTS: [["id"], ["stream", "position"]],
}

REFUSE = """
CREATE OR REPLACE FUNCTION receipts_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only: no ' || lower(TG_OP);
END $$
"""


def install(using: str, **signal: Any) -> None:
    """Creates the triggers.

    It runs after every migrate, because SQLite drops them when a migration rebuilds a table.
    """
    connection = connections[using]
    statements = {"sqlite": _sqlite, "postgresql": _postgresql}[connection.vendor]
    with transaction.atomic(using), connection.cursor() as cursor:
        for table in sorted(REFUSED.keys() & connection.introspection.table_names(cursor)):
            for statement in statements(table):
                cursor.execute(statement)


def _sqlite(table: str) -> Iterator[str]:
    matches = (" AND ".join(f"{column} = NEW.{column}" for column in key) for key in UNIQUE[table])
    taken = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE {match})" for match in matches)
    moments = {action: f"BEFORE {action} ON {table}" for action in REFUSED[table]}
    for action, moment in (moments | {"replace": f"BEFORE INSERT ON {table} WHEN {taken}"}).items():
        yield f"DROP TRIGGER IF EXISTS {table}_no_{action}"
        yield (
            f"CREATE TRIGGER {table}_no_{action} {moment} "
            f"BEGIN SELECT RAISE(ABORT, '{table} is append-only: no {action}'); END"
        )


def _postgresql(table: str) -> Iterator[str]:
    yield REFUSE
    scopes = dict.fromkeys(REFUSED[table], "ROW")
    if "delete" in scopes:
        scopes["truncate"] = "STATEMENT"
    for action, scope in scopes.items():
        yield (
            f"CREATE OR REPLACE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
            f"FOR EACH {scope} EXECUTE FUNCTION receipts_refuse()"
        )
        # Otherwise a session that sets `session_replication_role` to `replica` would skip the trigger.
        yield f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {table}_no_{action}"
