"""What a goal may use, and what it has left. Money is in micro-dollars."""

from dataclasses import dataclass
from decimal import Decimal

from loops.budgets import daily_totals
from loops.definitions.durations import format_duration
from loops.definitions.schema import Limits, raise_limits
from loops.models import Goal, Iteration
from loops.text import plural

# An agent can do nothing with less.
LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Meter:
    """A goal's tokens, or its money."""

    limit: int
    known: int
    # How many of its iterations did not say what they used, and how many it has left.
    unknown_runs: int
    runs_left: int

    @property
    def is_spent(self) -> bool:
        return self.known >= self.limit

    @property
    def left(self) -> int:
        """Each unknown run takes an equal share with those to come, so they never run out before the iterations do."""
        free = max(0, self.limit - self.known)
        return free * self.runs_left // (self.unknown_runs + self.runs_left) if self.unknown_runs else free

    @property
    def for_next_run(self) -> int:
        """As `left`, but a review can still follow the last iteration."""
        return self.left or max(0, self.limit - self.known) // (self.unknown_runs + 1)


@dataclass(frozen=True)
class Budget:
    limits: Limits
    iterations_used: int
    seconds_used: float
    tokens: Meter
    cost: Meter

    @property
    def iterations_left(self) -> int:
        return max(0, self.limits.iterations - self.iterations_used)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.limits.time - self.seconds_used)

    @property
    def gaps(self) -> dict[str, str]:
        """Each limit that leaves no room for another iteration, with what was used up."""
        limits, gaps = self.limits, {}
        if not self.iterations_left:
            used, limit = plural(self.iterations_used, "iteration"), plural(limits.iterations, "iteration")
            gaps["iterations"] = _used_up(used, limit, str(limits.iterations))
        if self.seconds_left < min(LEAST_SECONDS, limits.time):
            # Less than a second either way is not worth a second figure.
            seconds = round(self.seconds_used) if self.seconds_used >= limits.time + LEAST_SECONDS else limits.time
            used, limit = format_duration(seconds), format_duration(limits.time)
            gaps["time"] = _used_up(f"{used} of working time", f"{limit} of working time", limit)
        if self.tokens.is_spent:
            limit = f"{limits.tokens:,}"
            gaps["tokens"] = _used_up(f"{self.tokens.known:,} tokens", f"{limit} tokens", limit)
        if self.cost.is_spent:
            limit = f"${dollars(self.cost.limit)}"
            gaps["cost"] = _used_up(f"${dollars(self.cost.known)}", limit, limit)
        return gaps

    def gaps_before(self, redo_step: str) -> dict[str, str]:
        """Those that matter to an iteration which takes up the last one's work at that step, or to a new one."""
        if not redo_step:
            return self.gaps
        matter = ("tokens", "cost") if redo_step == Iteration.Step.REVIEW else ()
        return {name: words for name, words in self.gaps.items() if name in matter}


def _used_up(used: str, limit: str, bare_limit: str) -> str:
    """Words that follow "has used". A run can pass a limit, and a limit can be lowered, so the two may differ."""
    return f"its {limit}" if used == limit else f"{used} against a limit of {bare_limit}"


def budget_for(goal: Goal) -> Budget:
    """Under the loop's current limits and any that a person raised, less what its iterations have booked."""
    used = daily_totals.sum_booked(goal=goal)
    limits = raise_limits(goal.loop.revision.definition.limits, goal.raised_limits)
    runs_left = max(0, limits.iterations - used.iterations)
    tokens = Meter(limits.tokens, used.tokens - used.assumed_tokens, used.with_assumed_tokens, runs_left)
    cost = Meter(micro(limits.cost), used.cost - used.assumed_cost, used.with_assumed_cost, runs_left)
    return Budget(limits, used.iterations, used.seconds, tokens, cost)


def micro(amount: Decimal) -> int:
    return int(amount.scaleb(6))


def dollars(micro: int | None) -> str | None:
    """Micro-dollars as an exact decimal with at least two places. Unknown stays unknown."""
    if micro is None:
        return None
    whole, fraction = f"{Decimal(micro).scaleb(-6):.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
