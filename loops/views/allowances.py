"""Day and month budgets as bars, for any number of loops in the same few queries."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count

from loops import ledger
from loops.models import Goal, Loop

# The percentage of a limit at which its bar is marked.
WARNING = 80
TROUBLE_FIRST = ["used_up", "reserved", "near", "within"]


@dataclass(frozen=True)
class Bar:
    period: str
    line: ledger.Line

    def _share(self, amount: float) -> float:
        return min(100, 100 * amount / self.line.limit) if self.line.limit else 0

    @property
    def taken(self) -> float:
        return self._share(self.line.spent + self.line.reserved)

    @property
    def layers(self) -> list[tuple[str, float]]:
        """Each starts at the left edge, and covers the start of the one before it."""
        booked, known = self._share(self.line.spent), self._share(self.line.spent - self.line.assumed)
        return [("reserved", self.taken), ("assumed", booked), ("booked", known)]

    @property
    def standing(self) -> str:
        if self._share(self.line.spent) >= 100:
            return "used_up"
        return "reserved" if self.taken >= 100 else "near" if self.taken >= WARNING else "within"


@dataclass(frozen=True)
class Account:
    """The bars of one loop, or of the installation."""

    loop: Loop | None
    bars: list[Bar]
    held: int = 0

    @property
    def standing(self) -> str:
        if all(bar.line.limit is None for bar in self.bars):
            return "unlimited"
        return min((bar.standing for bar in self.bars), key=TROUBLE_FIRST.index)

    @property
    def money_today(self) -> Bar | None:
        return next((bar for bar in self.bars if (bar.period, bar.line.name) == ("day", "cost")), None)

    @property
    def fullest(self) -> float:
        return max(bar.taken for bar in self.bars)


def of_installation() -> tuple[Account, dict[str, datetime]]:
    """Its money is shown even with no limit. Also gives the time at which each period resets."""
    allowances = ledger.installation_allowances()
    scopes = [ledger.scope(None, period, getattr(allowances, period)) for period in ledger.PERIODS]
    bars = [Bar(each.period, line) for each in scopes for line in each.lines[::-1] if line.limit or line.name == "cost"]
    return Account(None, bars), {each.period: each.resets_at for each in scopes}


def of_loops(loops: list[Loop]) -> list[Account]:
    """Trouble first."""
    sums = {period: ledger.sums(period, loops[0] if len(loops) == 1 else None) for period in ledger.PERIODS}
    waiting = Goal.objects.filter(state=Goal.State.WAITING, reason="budget")
    held = dict(waiting.values_list("loop").annotate(Count("id")))
    accounts = []
    for loop in loops:
        bars = [
            Bar(period, line)
            for period in ledger.PERIODS
            for line in ledger.lines(getattr(loop.revision.definition.budget, period), sums[period][loop.pk])[::-1]
            if line.limit
        ]
        accounts.append(Account(loop, bars, held.get(loop.pk, 0)))
    return sorted(accounts, key=lambda each: (not each.held, TROUBLE_FIRST.index(each.standing), -each.fullest))
