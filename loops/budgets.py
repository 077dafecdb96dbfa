"""What a goal may use, and what it has left. Money is in micro-dollars."""

from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Count, F, Q, Sum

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
        spent = {
            "iterations": not self.iterations_left and f"its {plural(self.limits.iterations, 'iteration')}",
            "time": self.seconds_left < min(LEAST_SECONDS, self.limits.time)
            and f"its {format_duration(self.limits.time)} of working time",
            "tokens": self.tokens.is_spent and f"its {self.limits.tokens:,} tokens",
            "cost": self.cost.is_spent and f"its ${self.limits.cost}",
        }
        return {name: words for name, words in spent.items() if words}

    def gaps_before(self, redo_step: str) -> dict[str, str]:
        """Those that matter to an iteration which takes up the last one's work at that step, or to a new one."""
        if not redo_step:
            return self.gaps
        matter = ("tokens", "cost") if redo_step == Iteration.Step.REVIEW else ()
        return {name: words for name, words in self.gaps.items() if name in matter}


def of(goal: Goal) -> Budget:
    """Under the loop's current limits and any that a person raised, less what its iterations have booked."""
    used = goal.iterations.aggregate(
        runs=Count("id", filter=Q(counted=True)),
        time=Sum("seconds", default=0),
        **{f"known_{name}": Sum(F(name) - F(f"assumed_{name}"), default=0) for name in ("tokens", "cost")},
        **{f"unknown_{name}": Count("id", filter=Q(**{f"assumed_{name}__gt": 0})) for name in ("tokens", "cost")},
    )
    limits = raise_limits(goal.loop.revision.definition.limits, goal.raised_limits)
    runs_left = max(0, limits.iterations - used["runs"])
    tokens, cost = (
        Meter(limit, used[f"known_{name}"], used[f"unknown_{name}"], runs_left)
        for name, limit in (("tokens", limits.tokens), ("cost", micro(limits.cost)))
    )
    return Budget(limits, used["runs"], used["time"], tokens, cost)


def micro(amount: Decimal) -> int:
    return int(amount.scaleb(6))


def dollars(micro: int | None) -> str | None:
    """Micro-dollars as an exact decimal with at least two places. Unknown stays unknown."""
    if micro is None:
        return None
    whole, fraction = f"{Decimal(micro).scaleb(-6):.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
