"""Counts the figures of a `History` from its receipts and its log alone, with none of the product's queries."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from receipts.models import Receipt
from tests.loops.reporting.history import DAY_LIMIT, PUBLISHES, TIGHT_LIMIT

AFTER_A_DECISION = {"complete": "awaiting_approval", "escalate": "escalated", "stop": "stopped"}
AFTER_AN_ANSWER = {"approve": "completed", "stop": "stopped"}


@dataclass(frozen=True)
class Run:
    at: datetime
    loop: str
    goal: str
    harness: str
    # `reported`, `estimated`, `flat` or `unknown`.
    source: str
    cost: int
    tokens: int
    booked: int
    counted: bool


@dataclass(frozen=True)
class Event:
    """A result that was accepted, or an answer."""

    at: datetime
    loop: str
    goal: str
    kind: str


def micro(dollars):
    return int(Decimal(dollars or 0) * 10**6)


def usd(amount):
    return f"${amount / 1e6:,.2f}"


def cells(runs):
    """A row of a table of spend: reported, estimated, flat and unknown."""
    money = [sum(run.cost for run in runs if run.source == source) for source in ("reported", "estimated", "flat")]
    unknown = sum(run.source == "unknown" for run in runs)
    words = f"{unknown} run" if unknown == 1 else f"{unknown} runs"
    return [usd(amount) if amount else "" for amount in money] + [words if unknown else ""]


def table(runs, key):
    return {name: cells([run for run in runs if key(run) == name]) for name in {key(run) for run in runs}}


def total(runs):
    unknown = sum(run.source == "unknown" for run in runs)
    if runs and unknown == len(runs):
        return "Unknown"
    known = usd(sum(run.cost for run in runs))
    return f"{known} + unknown" if unknown else known


class Recount:
    def __init__(self, history):
        self.history, self.runs, self.results, self.answers = history, [], [], []
        # A goal with no verdict yet, in a history that has come to rest, is held by a budget.
        self.states = dict.fromkeys(history.goals, "waiting")
        self.stopped_at, self.last_reason, self.gave_up, self.in_the_inbox = {}, {}, set(), set()
        for receipt in Receipt.objects.filter(kind__in=["iteration", "answer"]).order_by("created_at"):
            self._read(receipt.kind, receipt.body, receipt.created_at)
        for goal, at in history.cancelled.items():
            self._move(goal, "stopped", at)
            self.in_the_inbox.discard(goal)

    def _read(self, kind, body, at):
        goal, loop = body["goal"]["id"], body["loop"]["name"]
        if kind == "answer":
            self.answers.append(Event(at, loop, goal, body["action"]))
            self._move(goal, AFTER_AN_ANSWER.get(body["action"], "waiting"), at)
            self.in_the_inbox.discard(goal)
            if body["action"] == "approve":
                self.results.append(Event(at, loop, goal, "approved"))
            return
        self._read_run(body, at)
        self.last_reason[goal] = body["reason"]
        if body.get("approval") == "unaided":
            self.results.append(Event(at, loop, goal, "unaided"))
            self._move(goal, "completed", at)
            return
        self._move(goal, AFTER_A_DECISION.get(body["decision"], "waiting"), at)
        if body["decision"] in AFTER_A_DECISION:
            self.in_the_inbox.add(goal)
        if body["reason"] == "repeated_failure":
            self.gave_up.add(goal)

    def _move(self, goal, state, at):
        if state != self.states[goal]:
            self.gave_up.discard(goal)
            self.stopped_at[goal] = at
        self.states[goal] = state

    def _read_run(self, body, at):
        usage, harness = body["usage"], body["execution"]["harness"]
        source = "flat" if harness == "flat" and usage["cost"] else usage["cost_source"]
        amounts = micro(usage["cost"]), usage["tokens"] or 0, micro(usage["booked"]["cost"])
        self.runs.append(Run(at, body["loop"]["name"], body["goal"]["id"], harness, source, *amounts, body["counted"]))

    def goals(self, state, loop=None):
        of_loop = [goal for goal, name in self.history.goals.items() if loop in (None, name)]
        return [goal for goal in of_loop if self.states[goal] == state]

    def out_of_budget(self):
        return [goal for goal in self.goals("escalated") if self.last_reason[goal] == "budget"]

    def published(self, since):
        return [each for each in self.results if each.at >= since and PUBLISHES[each.loop]]

    def skips(self, since):
        return Counter(skip.loop for skip in self.history.skips if skip.at >= since)

    def runs_on(self, day, loop=None):
        return [run for run in self.runs if run.at.date() == day and loop in (None, run.loop)]

    def day_limit(self, loop):
        return TIGHT_LIMIT if loop == "tight" else DAY_LIMIT

    def budget_status(self, loop, day):
        """By the manual: a goal waits if the day can give it less than 5% of that budget, or of its own $10."""
        limit, booked = self.day_limit(loop), sum(run.booked for run in self.runs_on(day, loop))
        if limit - booked < min(limit, 10_000_000) / 20:
            return "Used up"
        return "Near a limit" if booked >= 0.8 * limit else "Within limits"

    def loop_state(self, loop, day):
        own = [goal for goal, name in self.history.goals.items() if name == loop]
        if items := len(self.in_the_inbox.intersection(own)):
            return f"{items} in the inbox"
        if loop == "broken" and any(skip.loop == loop for skip in self.history.skips):
            return "Preflight failed"
        if self.goals("waiting", loop):
            return "Held by a budget"
        if self.budget_status(loop, day) == "Used up":
            return "Budget used up"
        return "Stopped" if own and own[-1] in self.gave_up else "Idle"
