"""Every run's usage as CSV, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import date

from django.http import StreamingHttpResponse

from loops.budgets import dollars
from loops.models import Execution

COLUMNS = {
    "claimed_at": "iteration__claimed_at",
    "loop": "iteration__goal__loop__name",
    "goal": "iteration__goal",
    "title": "iteration__goal__title",
    "iteration": "iteration__number",
    "role": "role",
    "harness": "harness__name",
    "status": "status",
    "tokens": "tokens",
    "cost": "cost",
    "cost_source": "cost_source",
    "metered": "metered",
}
TEXTS = ("loop", "goal", "title", "harness")
# What a spreadsheet would run as a formula, or read as a number or a date.
NOT_PLAIN = re.compile(r"[^A-Za-z]|true$|false$", re.IGNORECASE)


def download(loop: str | None = None, since: date | None = None) -> StreamingHttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="looptower-spend.csv"'}
    return StreamingHttpResponse(_lines(loop, since), content_type="text/csv; charset=utf-8", headers=headers)


def _lines(loop: str | None, since: date | None) -> Iterator[str]:
    wanted = {"iteration__goal__loop__name": loop, "iteration__claimed_at__date__gte": since}
    runs = Execution.objects.filter(**{field: value for field, value in wanted.items() if value}).exclude(
        ended_with=None
    )
    # Without the BOM, Excel does not read UTF-8.
    yield "\ufeff" + _line(COLUMNS)
    for values in runs.order_by("iteration__claimed_at", "number").values_list(*COLUMNS.values()).iterator():
        row = dict(zip(COLUMNS, values, strict=True))
        row |= {name: f"'{row[name]}" for name in TEXTS if NOT_PLAIN.match(row[name])}
        yield _line((row | {"claimed_at": row["claimed_at"].isoformat(), "cost": dollars(row["cost"])}).values())


def _line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()
