"""Fills the embedded database with copies of one completed goal, spread over a year. Their receipts are really signed.

The copies' events only take up room: their streams have no running digest.
"""

import json
import sys
from datetime import timedelta
from typing import Any

from looptower import bootstrap

bootstrap.open_database()

from django.db import connection, transaction  # noqa: E402
from django.db.models import Field, Model, QuerySet  # noqa: E402
from django.utils import timezone  # noqa: E402

from loops.models import Artifact, CheckResult, Escalation, Execution, Goal, GoalRevision, Iteration, Publication  # noqa: E402
from receipts import chain, envelopes, keys, statements  # noqa: E402
from receipts.canonical import digest, stable  # noqa: E402
from receipts.models import Event, Head, Receipt  # noqa: E402
from tests.support import tallies  # noqa: E402

COPIED = (Goal, GoalRevision, Artifact, Iteration, Execution, CheckResult, Escalation, Publication)
YEAR, EVENTS_PER_RECEIPT = 365, 10


def copy_rows(model: type[Model], copies: int) -> None:
    """Each copy has its own ids, and is older than the one after it."""

    def value(field: Field[Any, Any]) -> str:
        column, target = f'"{field.column}"', field.related_model or (model if field.primary_key else None)
        if target in COPIED:
            return f"{column} + 100 * n" if "Auto" in target._meta.pk.get_internal_type() else f"{column} || '-' || n"
        if field.get_internal_type() == "DateTimeField":
            return f"datetime({column}, ((n - {copies + 1}) * {YEAR * 86400 // copies}) || ' seconds')"
        return column

    fields, table = model._meta.concrete_fields, model._meta.db_table
    names = ", ".join(f'"{field.column}"' for field in fields)
    run(f"INSERT INTO {table} ({names}) SELECT {', '.join(map(value, fields))} FROM copies CROSS JOIN {table}")


def copy_events(total: int) -> None:
    each = total // Iteration.objects.count() + 1
    run(
        f"INSERT INTO {Event._meta.db_table} (stream, position, kind, at, text) "
        f"SELECT id, n, 'output', claimed_at, '{stable({'text': 'A line of output. ' * 8})}' "
        f"FROM {Iteration._meta.db_table} CROSS JOIN (SELECT n FROM copies LIMIT {each}) WHERE instr(id, '-')"
    )


def copy_receipts(originals: QuerySet[Receipt], copies: int) -> None:
    key, head, now = keys.signing_key(), Head.lock(f"receipts:{originals[0].chain}"), timezone.now()
    rows, originals = [], list(originals)
    for number in range(1, copies + 1):
        at = now - timedelta(days=YEAR) * (copies - number + 1) / copies
        for each in originals:
            head.position += 1
            own = {"id": f"{each.id}-{number}", "position": head.position, "previous": head.digest}
            text = stable(each.body | own | {"at": at.isoformat()})
            signed, head.digest = envelopes.sign(statements.of_receipt(text), key), digest(text)
            links = (each.chain, each.kind, f"{each.subject}-{number}", f"{each.goal}-{number}")
            rows.append((*own.values(), *links, text, head.digest, signed.key_id, signed.signature, f"{at:%F %T}"))
    names = "id, position, previous, chain, kind, subject, goal, text, digest, key_id, signature, created_at"
    connection.connection.executemany(f"INSERT INTO receipts_receipt ({names}) VALUES ({', '.join('?' * 12)})", rows)
    head.save()


def run(statement: str) -> None:
    connection.connection.execute(statement)


@transaction.atomic
def fill(goal: str, receipts: int) -> None:
    originals = chain.of_goal(goal)
    copies = receipts // len(originals)
    counting = f"WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {copies}) SELECT n FROM up"
    run(f"CREATE TEMP TABLE copies AS {counting}")
    for model in COPIED:
        copy_rows(model, copies)
    copy_events(EVENTS_PER_RECEIPT * receipts)
    copy_receipts(originals, copies)
    tallies.recount()


fill(sys.argv[1], int(sys.argv[2]))
print(json.dumps(Receipt.objects.count()))
