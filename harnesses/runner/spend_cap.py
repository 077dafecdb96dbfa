"""Decides when a run that has reached its cap on tokens or money is ended."""

import math

from harnesses.money import dollars
from harnesses.protocol.job import Caps, Cause, Result, Status, Usage

# Seconds that an agent at its cap gets to exit by itself, if it has said that it is done.
CLOSING_GRACE = 5.0
# The same, for an agent whose harness has no way to say so.
DEFAULT_GRACE = 0.5
# Reports within this many seconds are one burst, and do not count when the time between reports is measured.
BURST_SECONDS = 0.001


class SpendCap:
    """Tracks one run's usage against its caps. The runner kills the agent at `until`, on the monotonic clock."""

    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        self._last_report = -math.inf
        self._report_interval = math.inf
        # Set while the usage is at a cap: the run's result, should the agent still be there at `until`.
        self.result: Result | None = None
        self.until = math.inf
        # Whether the agent reported more after reaching the cap. It is then limited even if it has exited.
        self.spent_after_cap = False

    def report(self, usage: Usage, now: float, closing: bool | None) -> None:
        """Takes one usage report from the agent. `closing` is the value of `Adapter.closing`."""
        if now - self._last_report > BURST_SECONDS:
            self._report_interval = now - self._last_report
        self._last_report = now
        self.spent_after_cap |= self.result is not None and not closing
        money = next(each for each in (usage.cost, usage.estimate, usage.reported_part) if each is not None)
        if self._caps.tokens is not None and usage.tokens >= max(self._caps.tokens, 1):
            limit = f"token limit of {self._caps.tokens:,}"
            is_over_cap = usage.tokens > self._caps.tokens
        elif self._caps.cost is not None and money >= max(self._caps.cost, 1):
            basis = "" if usage.estimate is None else ", by estimate"
            limit = f"cost limit of ${dollars(self._caps.cost)}{basis}"
            is_over_cap = money > self._caps.cost
        else:
            if not self.spent_after_cap:
                self.result, self.until = None, math.inf
            return
        self.result = Result(Status.LIMITED, Cause.SPEND, f"The run reached its {limit}.")
        if self.spent_after_cap or closing is False:
            self.until = now
        elif closing:
            self.until = now + CLOSING_GRACE
        else:
            # An agent that is over its cap must spend no more, so it is killed well before its next report is due.
            self.until = min(
                self.until, now + min(DEFAULT_GRACE, self._report_interval / 3 if is_over_cap else DEFAULT_GRACE)
            )
