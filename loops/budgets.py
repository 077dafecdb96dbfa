"""What a goal may use, and what it has left."""

from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Count, Q, Sum

from loops.definitions.durations import format_duration
from loops.definitions.schema import Limits, raise_limits
from loops.models import Goal
from loops.text import plural

# An agent can do nothing with less.
LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Budget:
    limits: Limits
    iterations_used: int
    seconds_used: float

    @property
    def iterations_left(self) -> int:
        return max(0, self.limits.iterations - self.iterations_used)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.limits.time - self.seconds_used)

    @property
    def gaps(self) -> dict[str, str]:
        """Each limit that leaves no room for another iteration, with what was used up."""
        gaps = {}
        if not self.iterations_left:
            gaps["iterations"] = f"its {plural(self.limits.iterations, 'iteration')}"
        if self.seconds_left < min(LEAST_SECONDS, self.limits.time):
            gaps["time"] = f"its {format_duration(self.limits.time)} of working time"
        return gaps


def of(goal: Goal) -> Budget:
    """Under the loop's current limits and any that a person raised, less what its iterations have booked."""
    used = goal.iterations.aggregate(iterations=Count("id", filter=Q(counted=True)), seconds=Sum("seconds", default=0))
    limits = raise_limits(goal.loop.revision.definition.limits, goal.raised_limits)
    return Budget(limits, used["iterations"], used["seconds"])


def dollars(micro: int | None) -> str | None:
    """Micro-dollars as an exact decimal with at least two places. Unknown stays unknown."""
    if micro is None:
        return None
    whole, fraction = f"{Decimal(micro).scaleb(-6):.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
