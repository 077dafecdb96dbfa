"""The chart and the tables of the last 30 days' spend. Money is in micro-dollars."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from loops.budgets import daily_totals, ledger
from loops.budgets.daily_totals import Spend
from loops.reporting import result_counts

DAYS = 30
# More colours than these cannot be told apart, so the smaller spenders share a grey.
COLOURS = 6
OTHERS = "All others"


class Row(NamedTuple):
    name: str
    spend: Spend
    colour: str
    accepted: int

    @property
    def each(self) -> int | None:
        """The cost of one accepted result. Flat-billed money is part of it, so that loops can be compared."""
        return self.spend.known // self.accepted if self.accepted and self.spend.has_a_price else None


class Block(NamedTuple):
    """One segment of a day's bar. `y` and `height` are percentages of the plot."""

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
class SpendReport:
    total: Spend
    rows: list[Row]
    days: list[Day]
    # The amounts at the grid's lines, from the top.
    scale: list[int]

    @property
    def legend(self) -> dict[str, str]:
        return {row.colour: OTHERS if row.colour == "rest" else row.name for row in self.rows if row.spend.known}


def report(by: str) -> SpendReport:
    """Builds the chart and its table, grouped by `loop` or `harness`. Only loops have counts of accepted results."""
    start = ledger.start_of("day") - timedelta(days=DAYS - 1)
    daily: dict[date, dict[str, Spend]] = defaultdict(dict)
    totals: dict[str, Spend] = defaultdict(Spend)
    for (day, name), spend in daily_totals.daily_spend(by, start.date()).items():
        daily[day][name] = spend
        totals[name] += spend
    accepted = (
        {name: count.accepted for name, count in result_counts.count_by_loop(start).items()} if by == "loop" else {}
    )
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
    return SpendReport(sum(totals.values(), Spend()), rows, days, [top, top // 2, 0])


def _round_up(most: int) -> int:
    """Returns the top of the chart's scale: a round amount of at least `most`, whose half is whole cents."""
    # The scale reaches at least ten cents.
    most = max(most, 100_000)
    unit = int(10 ** math.floor(math.log10(most)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= most)


def _stack(day: dict[str, Spend], rows: list[Row], top: int) -> list[Block]:
    """Returns the segments of one day's bar, from the bottom up. `top` is the amount at the top of the chart."""
    series: dict[tuple[str, str], Spend] = defaultdict(Spend)
    for row in rows:
        if row.name in day:
            series[OTHERS if row.colour == "rest" else row.name, row.colour] += day[row.name]
    blocks, y = [], 100.0
    for (name, colour), spend in series.items():
        for source in ("reported", "estimated", "flat"):
            if amount := getattr(spend, source):
                height = 100 * amount / top
                y -= height
                blocks.append(Block(name, colour, source, amount, y, height))
    return blocks
