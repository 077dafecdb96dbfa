"""What runs have cost, by where each figure came from, and the chart of the last 30 days. Money is in micro-dollars."""

import math
from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, F, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from loops.models import Escalation, Spent
from loops.tallies import ended_runs, spend_sums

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
        return Spend(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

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


def of(**filters: object) -> Spend:
    return Spend(**ended_runs().filter(**filters).aggregate(**spend_sums()))


def by_loop(**filters: object) -> list[tuple[str, Spend]]:
    """The dearest first."""
    rows = [dict(row) for row in ended_runs().filter(**filters).values(GROUPS["loop"]).annotate(**spend_sums())]
    return sorted(((row.pop(GROUPS["loop"]), Spend(**row)) for row in rows), key=lambda each: -each[1].known)


def _start() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS - 1)


def report(by: str) -> Report:
    """As in the ledger, a run belongs to the day of its claim."""
    start = _start()
    settled = Spent.objects.filter(day__gte=start.date()).values("day", name=F(f"{by}__name"))
    runs = (
        ended_runs()
        .filter(iteration__settled_at=None)
        .values(day=TruncDate("iteration__claimed_at"), name=F(GROUPS[by]))
    )
    found: list[Any] = [
        *settled.annotate(**{f"all_{each.name}": Sum(each.name) for each in fields(Spend)}),
        *runs.annotate(**{f"all_{name}": total for name, total in spend_sums().items()}),
    ]
    daily: dict[date, dict[str, Spend]] = defaultdict(dict)
    totals: dict[str, Spend] = defaultdict(Spend)
    for row in (each for each in found if each["day"] >= start.date()):
        spend = Spend(*(row[f"all_{each.name}"] for each in fields(Spend)))
        daily[row["day"]][row["name"]] = daily[row["day"]].get(row["name"], Spend()) + spend
        totals[row["name"]] += spend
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
