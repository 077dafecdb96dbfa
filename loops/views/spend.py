"""What runs have cost, by where each figure came from, and the chart of the last 30 days. Money is in micro-dollars."""

import math
from collections import defaultdict
from dataclasses import astuple, dataclass
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from loops.models import Escalation, Execution

DAYS = 30
GROUPS = {"loop": "iteration__goal__loop__name", "harness": "harness__name"}
# More colours than these cannot be told apart, so the smaller spenders share a grey.
COLOURS = 6
OTHERS = "All others"


@dataclass(frozen=True)
class Spend:
    reported: int = 0
    estimated: int = 0
    flat: int = 0
    # Numbers of runs: those with no price, and all.
    unknown: int = 0
    runs: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def metered(self) -> int:
        return self.reported + self.estimated

    @property
    def known(self) -> int:
        return self.metered + self.flat


class Row(NamedTuple):
    name: str
    spend: Spend
    colour: str
    accepted: int

    @property
    def each(self) -> int | None:
        """Flat-billed money is part of it, so that loops can be compared."""
        has_a_price = self.spend.runs > self.spend.unknown
        return self.spend.known // self.accepted if self.accepted and has_a_price else None


class Block(NamedTuple):
    """`y` and `height` are percentages of the plot."""

    name: str
    colour: str
    source: str
    amount: int
    y: float
    height: float


class Day(NamedTuple):
    date: date
    x: float
    spend: Spend
    blocks: list[Block]


@dataclass(frozen=True)
class Report:
    total: Spend
    rows: list[Row]
    days: list[Day]
    # The amounts at the grid's lines, from the top.
    scale: list[int]

    @property
    def legend(self) -> dict[str, str]:
        return {row.colour: OTHERS if row.colour == "rest" else row.name for row in self.rows if row.spend.known}


def _ended() -> QuerySet[Execution]:
    return Execution.objects.exclude(status__in=[*Execution.OPEN, Execution.NOT_STARTED]).exclude(started_at=None)


def _sums() -> dict[str, Any]:
    return {
        "reported": Sum("cost", filter=Q(metered=True, cost_source="reported"), default=0),
        "estimated": Sum("cost", filter=Q(metered=True, cost_source="estimated"), default=0),
        "flat": Sum("cost", filter=Q(metered=False), default=0),
        "unknown": Count("id", filter=Q(cost=None)),
        "runs": Count("id"),
    }


def of(**filters: object) -> Spend:
    return Spend(**_ended().filter(**filters).aggregate(**_sums()))


def by_loop(**filters: object) -> list[tuple[str, Spend]]:
    """The dearest first."""
    rows = [dict(row) for row in _ended().filter(**filters).values(GROUPS["loop"]).annotate(**_sums())]
    return sorted(((row.pop(GROUPS["loop"]), Spend(**row)) for row in rows), key=lambda each: -each[1].known)


def _start() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)


def report(by: str) -> Report:
    """As in the ledger, a run belongs to the day of its claim."""
    start = _start()
    runs = _ended().filter(iteration__claimed_at__gte=start).annotate(day=TruncDate("iteration__claimed_at"))
    daily: dict[date, dict[str, Spend]] = defaultdict(dict)
    totals: dict[str, Spend] = defaultdict(Spend)
    for found in runs.values("day", GROUPS[by]).annotate(**_sums()):
        sums = dict(found)
        day, name = sums.pop("day"), sums.pop(GROUPS[by])
        daily[day][name] = Spend(**sums)
        totals[name] += daily[day][name]
    approvals = Escalation.objects.filter(action=Escalation.Action.APPROVE, closed_at__gte=start)
    accepted = dict(approvals.values_list("goal__loop__name").annotate(Count("id"))) if by == "loop" else {}
    rows = [
        Row(name, totals[name], str(rank) if rank < COLOURS else "rest", accepted.get(name, 0))
        for rank, name in enumerate(sorted({*totals, *accepted}, key=lambda name: (-totals[name].known, name)))
    ]
    top = _round_up(max((sum(each.known for each in day.values()) for day in daily.values()), default=0))
    dates = [start.date() + timedelta(days=number) for number in range(DAYS)]
    days = [
        Day(day, 100 * number / DAYS, sum(daily[day].values(), Spend()), _stack(daily[day], rows, top))
        for number, day in enumerate(dates)
    ]
    return Report(sum(totals.values(), Spend()), rows, days, [top, top // 2, 0])


def _round_up(most: int) -> int:
    """A round amount whose half is whole cents."""
    most = max(most, 100_000)
    unit = int(10 ** math.floor(math.log10(most)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= most)


def _stack(day: dict[str, Spend], rows: list[Row], top: int) -> list[Block]:
    series: dict[tuple[str, str], Spend] = defaultdict(Spend)
    for row in rows:
        if row.name in day:
            series[OTHERS if row.colour == "rest" else row.name, row.colour] += day[row.name]
    blocks, y = [], 100.0
    for (name, colour), spend in series.items():
        for source in ("reported", "estimated", "flat"):
            if amount := getattr(spend, source):
                y -= (height := 100 * amount / top)
                blocks.append(Block(name, colour, source, amount, y, height))
    return blocks
