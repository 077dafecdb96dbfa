"""What must be 0 at the end. Each counter lists what it found, from evidence that was gathered from outside."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from benchmarks.chaos.workload import COST, Line

Json = dict[str, Any]


@dataclass
class Branch:
    commit: str
    # The execution ids in its work.txt.
    work: list[str]


@dataclass
class Evidence:
    record: list[Line]
    # The executions whose runner was killed.
    killed_runs: set[str]
    dispatched: list[str]
    # From the API. `iterations` is by goal, and `items` has every inbox item that was ever seen.
    goals: list[Json]
    iterations: dict[str, list[Json]]
    items: list[Json]
    # From the exports, with the refusals of `receipts export` and `receipts verify`.
    receipts: list[Json]
    unproven: list[str]
    branches: dict[str, Branch]
    # Why the last goal could not run with no room to spare, or "".
    probe: str
    processes: list[str]

    def lines(self, kind: str) -> list[Line]:
        return [line for line in self.record if line.kind == kind]

    def receipts_of(self, kind: str) -> list[Json]:
        return [receipt for receipt in self.receipts if receipt["kind"] == kind]


def repeated_starts(evidence: Evidence) -> Iterator[str]:
    """An id starts once, and an iteration has one agent and one review.

    A review may be done again if its runner was killed. So may an agent's run, if it settled as a machine's fault.
    """
    ids, last = set(), dict[tuple[str, str, str], str]()
    faulted = [each for each in evidence.receipts_of("iteration") if each["reason"] == "machine_fault"]
    may_repeat = {
        "reviewer": evidence.killed_runs,
        "agent": evidence.killed_runs & {each["execution"]["id"] for each in faulted if each["execution"]},
    }
    for line in evidence.lines("agent") + evidence.lines("reviewer"):
        before = last.get((line.kind, line.goal, line.iteration))
        if line.execution in ids or (before and before not in may_repeat[line.kind]):
            yield f"{line.kind} {line.execution}, in iteration {line.iteration} of {line.goal}"
        ids.add(line.execution)
        last[line.kind, line.goal, line.iteration] = line.execution


def _receipt_counts(evidence: Evidence) -> dict[str, int]:
    """How many receipts there are for each iteration, each agent that started and each item."""
    settled = evidence.receipts_of("iteration")
    found = Counter(f"iteration {receipt['iteration']['id']}" for receipt in settled)
    # A receipt for a step that was done again names its agent again, and books nothing for it.
    paid = [receipt for receipt in settled if receipt["execution"] and not _is_redone(receipt, settled)]
    found.update(f"agent {receipt['execution']['id']}" for receipt in paid)
    found.update(f"item {receipt['item']['id']}" for receipt in evidence.receipts_of("answer"))
    due = [
        *(f"iteration {each['id']}" for iterations in evidence.iterations.values() for each in iterations),
        *(f"agent {line.execution}" for line in evidence.lines("agent")),
        *(f"item {item['id']}" for item in evidence.items),
    ]
    return dict.fromkeys(due, 0) | found


def _is_redone(receipt: Json, settled: list[Json]) -> bool:
    same = [each for each in settled if each["execution"] and each["execution"]["id"] == receipt["execution"]["id"]]
    place = same.index(receipt)
    return place > 0 and same[place - 1]["decision"] == "escalate"


def missing_receipts(evidence: Evidence) -> Iterator[str]:
    yield from (subject for subject, count in _receipt_counts(evidence).items() if count == 0)
    yield from evidence.unproven


def double_receipts(evidence: Evidence) -> Iterator[str]:
    yield from (subject for subject, count in _receipt_counts(evidence).items() if count > 1)


def stuck_goals(evidence: Evidence) -> Iterator[str]:
    states = dict.fromkeys(evidence.dispatched, "gone") | {goal["id"]: goal["state"] for goal in evidence.goals}
    yield from (f"{goal} is {state}" for goal, state in states.items() if state != "completed")


def repeated_goals(evidence: Evidence) -> Iterator[str]:
    yield from {goal["id"] for goal in evidence.goals}.difference(evidence.dispatched)


def leaked_reservations(evidence: Evidence) -> Iterator[str]:
    for iterations in evidence.iterations.values():
        yield from (f"{each['id']} is not settled" for each in iterations if not each["decision"])
    if evidence.probe:
        yield evidence.probe


def wrong_bookings(evidence: Evidence) -> Iterator[str]:
    """A goal is booked what its scripts reported. If a runner was killed, its usage may be unknown and so more."""
    booked = defaultdict[str, Decimal](Decimal)
    for receipt in evidence.receipts_of("iteration"):
        booked[receipt["goal"]["id"]] += Decimal(receipt["usage"]["booked"]["cost"])
    runs = evidence.lines("agent") + evidence.lines("reviewer")
    reported = Counter(line.goal for line in runs)
    killed = {line.goal for line in runs if line.execution in evidence.killed_runs} | {
        receipt["goal"]["id"]
        for receipt in evidence.receipts_of("iteration")
        if receipt["usage"]["cost"] is None and evidence.killed_runs
    }
    for goal, count in reported.items():
        if booked[goal] < count * COST or (booked[goal] > count * COST and goal not in killed):
            yield f"{goal} reported ${count * COST} and was booked ${booked[goal]}"


def leftover_processes(evidence: Evidence) -> Iterator[str]:
    yield from evidence.processes


def wrong_branches(evidence: Evidence) -> Iterator[str]:
    """A completed goal's branch is at the approved commit, and has each agent's work once. There are no others."""
    approved = {item["goal_id"]: item["commit"] for item in evidence.items if item["kind"] == "approval"}
    due = {f"looptower/{goal['loop']}/{goal['id']}": goal for goal in evidence.goals if goal["state"] == "completed"}
    yield from (f"{name} belongs to no completed goal" for name in evidence.branches.keys() - due.keys())
    for name, goal in due.items():
        started, wrote = (
            Counter(line.execution for line in evidence.lines(kind) if line.goal == goal["id"])
            for kind in ("agent", "wrote")
        )
        if (branch := evidence.branches.get(name)) is None:
            yield f"{name} is missing"
        elif branch.commit != approved.get(goal["id"]):
            yield f"{name} is not at the approved commit"
        elif not wrote <= Counter(branch.work) <= started:
            yield f"{name} does not hold what its agents wrote"


COUNTERS: list[Callable[[Evidence], Iterator[str]]] = [
    repeated_starts,
    missing_receipts,
    double_receipts,
    stuck_goals,
    repeated_goals,
    leaked_reservations,
    wrong_bookings,
    leftover_processes,
    wrong_branches,
]


def count(evidence: Evidence) -> dict[str, list[str]]:
    return {counter.__name__: list(counter(evidence)) for counter in COUNTERS}
