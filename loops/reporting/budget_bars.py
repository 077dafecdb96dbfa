"""Builds the bars that show how full each day and month budget is, in a few queries for any number of loops."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, QuerySet

from harnesses.models import Harness
from loops.budgets import goal_budget, ledger
from loops.models import Goal, Loop
from loops.reasons import Reason

# The statuses that a limit or an account can have, the worst first.
WORST_FIRST = ["used_up", "reserved", "near", "within", "unlimited"]

# What one run would reserve, by the name of each limit.
Demand = dict[str, float]


@dataclass(frozen=True)
class Bar:
    """One limit of one period."""

    period: str
    line: ledger.Line
    # How much of the limit the next run needs. If less than that is left, goals wait.
    wanted: float

    def _share(self, amount: float) -> float:
        return min(100, 100 * amount / self.line.limit) if self.line.limit else 0

    @property
    def taken(self) -> float:
        """The percentage that is spent or reserved."""
        return self._share(self.line.spent + self.line.reserved)

    @property
    def layers(self) -> list[tuple[str, float]]:
        """The widths to draw. Each layer starts at the left edge, and covers the start of the one before it."""
        booked, known = self._share(self.line.spent), self._share(self.line.spent - self.line.assumed)
        return [("reserved", self.taken), ("assumed", booked), ("booked", known)]

    @property
    def is_short(self) -> bool:
        return bool(self.line.shortage(self.wanted))

    @property
    def status(self) -> str:
        if shortage := self.line.shortage(self.wanted):
            return shortage
        return "near" if self.taken >= 100 * ledger.WARNING_MARK else "within"


@dataclass(frozen=True)
class Account:
    """The limits of one loop, or of the installation."""

    loop: Loop | None
    bars: list[Bar]
    # How many of the loop's goals wait for a day or month budget.
    held: int = 0

    @property
    def status(self) -> str:
        statuses = [bar.status for bar in self.bars if bar.line.limit]
        return min(statuses, key=WORST_FIRST.index, default="unlimited")

    @property
    def money_today(self) -> Bar | None:
        return next((bar for bar in self.bars if (bar.period, bar.line.name) == ("day", "cost")), None)

    @property
    def fullest(self) -> float:
        return max((bar.taken for bar in self.bars), default=0)


def held_goals() -> QuerySet[Goal]:
    """The goals that wait for a day or month budget, or that have used their own limits."""
    return Goal.objects.filter(state__in=[Goal.State.WAITING, Goal.State.ESCALATED], reason=Reason.BUDGET)


def installation_account(loops: list[Loop]) -> tuple[Account, dict[str, datetime]]:
    """Returns the installation's account, and the time at which each period resets.

    The account has a bar for money even if no limit is set. A limit counts as used up if a goal of one of these loops
    waits for it, or if a new goal of every one of them would.
    """
    allowances = ledger.installation_allowances()
    held = _count_held()
    demands = _demands(loops)
    scopes = [ledger.scope(None, period, getattr(allowances, period)) for period in ledger.PERIODS]

    def wanted(name: str) -> float:
        smallest = min((each[0][name] for each in demands.values() if each[0][name]), default=0)
        return max([smallest, *(demand[name] for loop in held for demand in demands.get(loop, []))])

    bars = [
        Bar(scope.period, line, wanted(line.name))
        for scope in scopes
        for line in reversed(scope.lines)
        if line.limit or line.name == "cost"
    ]
    return Account(None, bars), {scope.period: scope.resets_at for scope in scopes}


def loop_accounts(loops: list[Loop]) -> list[Account]:
    """Returns each loop's account. Those with waiting goals come first, then the worst status, then the fullest."""
    sums = {period: ledger.sums(period, loops[0] if len(loops) == 1 else None) for period in ledger.PERIODS}
    held, demands = _count_held(), _demands(loops)
    accounts = []
    for loop in loops:
        allowances = loop.revision.definition.budget
        bars = [
            Bar(period, line, max(demand[line.name] for demand in demands[loop.pk]))
            for period in ledger.PERIODS
            for line in reversed(ledger.lines(getattr(allowances, period), sums[period][loop.pk]))
            if line.limit
        ]
        accounts.append(Account(loop, bars, held.get(loop.pk, 0)))
    return sorted(accounts, key=lambda each: (not each.held, WORST_FIRST.index(each.status), -each.fullest))


def _count_held() -> dict[int, int]:
    return dict(held_goals().filter(state=Goal.State.WAITING).values_list("loop").annotate(Count("id")))


def _demands(loops: list[Loop]) -> dict[int, list[Demand]]:
    """Returns, by loop id, what a new goal would reserve, and then what each waiting goal with raised limits would."""
    metered = set(Harness.objects.filter(billing="metered").values_list("name", flat=True))
    raised = defaultdict(list)
    for goal in held_goals().filter(state=Goal.State.WAITING).exclude(raised_limits={}).select_related("loop__latest"):
        raised[goal.loop_id].append(goal_budget.budget_for(goal))
    demands = {}
    for loop in loops:
        definition = loop.revision.definition
        is_metered = not metered.isdisjoint(definition.harnesses.values())
        goals = [ledger.untouched_budget(definition.limits), *raised[loop.pk]]
        demands[loop.pk] = [ledger.wanted_by(budget, is_metered=is_metered) for budget in goals]
    return demands
