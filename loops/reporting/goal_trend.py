"""A goal's failures and cost by iteration, and what another iteration is likely to take."""

from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple, cast

from harnesses.money import MICROS_PER_DOLLAR, dollars
from loops.budgets import daily_totals
from loops.checks.results import CheckEntry
from loops.cycle.settle.receipt_types import IterationReceipt
from loops.models import Goal
from receipts import chain

# How many of a goal's latest iterations are plotted.
MAX_ITERATIONS = 24


class Bar(NamedTuple):
    number: int
    # `value` is None if it is unknown. `height` is a percentage of the tallest bar.
    value: float | None
    height: float


@dataclass(frozen=True)
class Plots:
    # `tests` if every failing check has a report, and otherwise `checks`.
    unit: str
    failing: list[Bar]
    cost: list[Bar]
    mean_seconds: float
    # In dollars, over the iterations whose cost is known. None if there is no such iteration.
    mean_cost: str | None

    @property
    def has_failures(self) -> bool:
        return any(bar.value for bar in self.failing)

    @property
    def has_costs(self) -> bool:
        return any(bar.value for bar in self.cost)

    @property
    def trend(self) -> list[int]:
        """The last six known counts of failures, oldest first."""
        return [int(bar.value) for bar in self.failing if bar.value is not None][-6:]

    @property
    def is_gaining(self) -> bool:
        """Whether the last iteration had fewer failures than the one before it."""
        return len(self.trend) > 1 and self.trend[-1] < self.trend[-2]


def build_plots(goal: Goal) -> Plots | None:
    """Builds a goal's plots from its receipts, or returns None if no receipt has a run.

    An iteration that was retried or redone shows the failures of its last attempt and the cost of all of them.
    """
    rounds: dict[int, list[IterationReceipt]] = {}
    for receipt in list(chain.of_goal(goal.id).filter(kind="iteration").reverse()[: 2 * MAX_ITERATIONS])[::-1]:
        body = cast(IterationReceipt, receipt.body)
        if body["execution"]:
            rounds.setdefault(body["iteration"]["number"], []).append(body)
    rounds = dict(list(rounds.items())[-MAX_ITERATIONS:])
    if not rounds:
        return None
    failed = {number: _failed(bodies[-1]) for number, bodies in rounds.items()}
    by_test = all(check.get("tests") for checks in failed.values() for check in checks or [])
    by_test &= any(check.get("tests") for bodies in rounds.values() for check in bodies[-1]["checks"])
    counts = {number: _count(checks, by_test) for number, checks in failed.items()}
    spent = daily_totals.group_spend("iteration__number", iteration__goal=goal, iteration__settled_at__isnull=False)
    costs = {number: spent.get((number,), daily_totals.Spend()) for number in rounds}
    known = [each.known for each in costs.values() if not each.unknown]
    return Plots(
        "tests" if by_test else "checks",
        _bars(counts),
        _bars({number: None if each.unknown else each.known / MICROS_PER_DOLLAR for number, each in costs.items()}),
        mean(sum(body["usage"]["seconds"] for body in bodies) for bodies in rounds.values()),
        dollars(round(mean(known))) if known else None,
    )


def _failed(body: IterationReceipt) -> list[CheckEntry] | None:
    """Returns the failed checks of a receipt's body, or None if no check gave an answer."""
    judged = [check for check in body["checks"] if check["status"] not in ("not_run", "error")]
    return [check for check in judged if check["status"] == "failed"] if judged else None


def _count(failed: list[CheckEntry] | None, by_test: bool) -> float | None:
    if failed is None:
        return None
    return sum(max(1, _count_bad_tests(check)) for check in failed) if by_test else len(failed)


def _count_bad_tests(check: CheckEntry) -> int:
    tests = check["tests"]
    return sum(tests["counts"][group] for group in ("failed", "missing", "skipped")) if tests else 0


def _bars(values: dict[int, float | None]) -> list[Bar]:
    top = max(filter(None, values.values()), default=1)
    return [Bar(number, value, 100 * (value or 0) / top) for number, value in values.items()]
