"""Every run's usage as CSV, for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import date

from django.http import StreamingHttpResponse

from harnesses.money import dollars
from loops.budgets import daily_totals
from loops.models import Loop
from loops.reporting.spreadsheets import keep_as_text

COLUMNS = {
    "claimed_at": "iteration__claimed_at",
    "loop": daily_totals.LOOP_NAME,
    "goal": "iteration__goal",
    "title": "iteration__goal__title",
    "iteration": "iteration__number",
    "role": "role",
    "harness": daily_totals.HARNESS_NAME,
    "status": "status",
    "tokens": "tokens",
    "cost": "cost",
    "cost_source": "cost_source",
    "metered": "metered",
}
TEXT_COLUMNS = ("loop", "goal", "title", "harness")


def download(loop: str | None = None, since: date | None = None) -> StreamingHttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="looptower-spend.csv"'}
    return StreamingHttpResponse(_lines(loop, since), content_type="text/csv; charset=utf-8", headers=headers)


def _lines(loop: str | None, since: date | None) -> Iterator[str]:
    found = Loop.named(loop) if loop else None
    wanted = {daily_totals.LOOP_NAME: found.name if found else loop, "iteration__claimed_at__date__gte": since}
    runs = daily_totals.ended_runs().filter(**{field: value for field, value in wanted.items() if value})
    # Without the BOM, Excel does not read UTF-8.
    yield "\ufeff" + _line(COLUMNS)
    for values in runs.order_by("iteration__claimed_at", "number").values_list(*COLUMNS.values()).iterator():
        row = dict(zip(COLUMNS, values, strict=True))
        row |= {name: keep_as_text(row[name]) for name in TEXT_COLUMNS}
        yield _line((row | {"claimed_at": row["claimed_at"].isoformat(), "cost": dollars(row["cost"])}).values())


def _line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()
