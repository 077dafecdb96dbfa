"""Tells in one query whether a tick has anything to do, since most of an idle installation's time goes to ticks."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from loops.engine import leases
from loops.models import Goal, Trigger

# A placeholder in the cached query, which is replaced by the current time on each call.
NOW = datetime(2999, 1, 2, 3, 4, 5, tzinfo=UTC)


def has_work() -> bool:
    query, values = _build_query()
    placeholder, now = (connection.ops.adapt_datetimefield_value(each) for each in (NOW, timezone.now()))
    with connection.cursor() as cursor:
        cursor.execute(query, [now if value == placeholder else value for value in values])
        return bool(cursor.fetchone()[0])


@cache
def _build_query() -> tuple[str, list[Any]]:
    """Returns the SQL and its parameters. It is cached, since building it takes ten times as long as running it."""
    wanted = [rows.filter(Q(due_at__lte=NOW) | ~Q(holder="")) for rows in leases.unfinished()]
    wanted += [
        Goal.objects.filter(state__in=Goal.CLAIMABLE, due_at__lte=NOW),
        Trigger.objects.filter(next_fire_at__lte=NOW),
    ]
    parts = [rows.order_by().values("pk").query.sql_with_params() for rows in wanted]
    query = " OR ".join(f"EXISTS ({text})" for text, _ in parts)
    return f"SELECT {query}", [value for _, values in parts for value in values]
