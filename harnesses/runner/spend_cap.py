"""Decides when a run that has reached its cap on tokens or money is ended."""

import math

from harnesses.money import dollars
from harnesses.protocol.job import Caps, Cause, Result, Status, Usage

# Seconds that an agent at its cap gets to exit by itself, if it has said that it is done.
CLOSING = 5.0
# The same, for an agent whose harness has no way to say so.
AT_ONCE = 0.5
# Reports within this many seconds are one burst, which says nothing about the agent's pace.
BURST = 0.001


class SpendCap:
    """Tracks one run's usage against its caps. The runner kills the agent at `until`, on the monotonic clock."""

    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        self._last_report = -math.inf
        self._pace = math.inf
        # Set while the usage is at a cap: the run's result, should the agent still be there at `until`.
        self.result: Result | None = None
        self.until = math.inf
        # Whether the agent reported more after reaching the cap. It is then limited even if it has exited.
        self.went_on = False

    def report(self, usage: Usage, now: float, closing: bool | None) -> None:
        """Takes one usage report from the agent. `closing` is the value of `Adapter.closing`."""
        if now - self._last_report > BURST:
            self._pace = now - self._last_report
        self._last_report = now
        self.went_on |= self.result is not None and not closing
        money = next(each for each in (usage.cost, usage.estimate, usage.reported_part) if each is not None)
        if self._caps.tokens is not None and usage.tokens >= max(self._caps.tokens, 1):
            limit = f"token limit of {self._caps.tokens:,}"
            past = usage.tokens > self._caps.tokens
        elif self._caps.cost is not None and money >= max(self._caps.cost, 1):
            basis = "" if usage.estimate is None else ", by estimate"
            limit = f"cost limit of ${dollars(self._caps.cost)}{basis}"
            past = money > self._caps.cost
        else:
            if not self.went_on:
                self.result, self.until = None, math.inf
            return
        self.result = Result(Status.LIMITED, Cause.SPEND, f"The run reached its {limit}.")
        if self.went_on or closing is False:
            self.until = now
        elif closing:
            self.until = now + CLOSING
        else:
            # Past the cap there is no room for another report, so the wait ends well before one is due.
            self.until = min(self.until, now + min(AT_ONCE, self._pace / 3 if past else AT_ONCE))
