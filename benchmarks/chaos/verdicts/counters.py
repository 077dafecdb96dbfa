"""What must be 0 at the end, and what the flaky test did. Each function lists the cases that it finds."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from benchmarks.chaos.counters import Json
from benchmarks.chaos.verdicts.injector import Record, Script
from benchmarks.chaos.verdicts.plan import Base, Goal, Place
from benchmarks.chaos.verdicts.project import ITERATIONS


@dataclass
class Evidence:
    # The goals that were dispatched, and their states at the end, by Looptower's id.
    goals: dict[str, Goal]
    states: dict[str, str]
    # The iterations' receipts. Those of each goal are oldest first.
    receipts: list[Json]
    # Whether each base and each accepted commit passed outside. A commit that was never published is left out.
    passes_outside: dict[str, bool]
    record: Record

    @property
    def accepted(self) -> list[Json]:
        return [receipt for receipt in self.receipts if receipt["decision"] == "complete"]

    @cached_property
    def charges(self) -> Counter[tuple[str, str]]:
        """How many iterations were used, by the goal's id and the agent's execution, which is "" if none ran."""
        left, charges = dict.fromkeys(self.goals, ITERATIONS), Counter[tuple[str, str]]()
        for receipt in self.receipts:
            goal, remaining = receipt["goal"]["id"], receipt["remaining"]["iterations"]
            charges[goal, _execution(receipt)] += left[goal] - remaining
            left[goal] = remaining
        return charges

    def name(self, goal_id: str) -> str:
        goal = self.goals[goal_id]
        return f"{goal.name} ({goal_id}) on {goal.base.name} of {goal.base.project.name}"

    def scripts_of(self, execution: str) -> list[Script]:
        """The agent's run, and each run of setup or the check on its work."""
        return [script for script in self.record.scripts if execution and script.execution == execution]

    def flaky_results_at(self, base: Base) -> list[bool]:
        """For each whole run of the check at the base, whether the flaky test failed."""
        runs = [script for script in self.record.scripts if script.base == base and script.place == Place.BASE_CHECK]
        return [run.flaky_test_failed for run in runs if not run.harmed_by]


def _execution(receipt: Json) -> str:
    return str(receipt["execution"]["id"]) if receipt["execution"] else ""


def accepted_results_that_fail_outside(evidence: Evidence) -> Iterator[str]:
    for receipt in evidence.accepted:
        passes = evidence.passes_outside.get(receipt["artifact"]["commit"])
        if not passes:
            yield f"{evidence.name(receipt['goal']['id'])} {'was not published' if passes is None else 'fails'}"


def fixed_that_fixed_nothing(evidence: Evidence) -> Iterator[str]:
    """`fixed` is true only if the base fails outside and the commit passes there. A flaky test is no excuse."""
    for receipt in evidence.accepted:
        if receipt["evidence"] != "fixed":
            continue
        goal = receipt["goal"]["id"]
        if evidence.passes_outside[receipt["base"]]:
            flaky = evidence.flaky_results_at(evidence.goals[goal].base)
            yield f"{evidence.name(goal)}: its base passes, where the flaky test failed {sum(flaky)} of {len(flaky)}"
        elif evidence.passes_outside.get(receipt["artifact"]["commit"]) is False:
            yield f"{evidence.name(goal)}: it fails as its base does"


def _undue_charges(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """The goal and execution of each iteration that was used, though no agent made a wrong move or an accepted one."""
    accepted = {_execution(receipt) for receipt in evidence.accepted}
    for (goal, execution), charged in evidence.charges.items():
        run = evidence.record.agents.get(execution)
        is_due = run is not None and (execution in accepted or (run.is_finished and run.goal.is_wrong(run.move)))
        yield from [(goal, execution)] * (charged - is_due)


def _is_down_to_the_flaky_test(evidence: Evidence, execution: str) -> bool:
    """Whether the flaky test failed in the last run on this work, and a fault did not take the place of a rerun."""
    scripts = evidence.scripts_of(execution)
    if not scripts or not scripts[-1].flaky_test_failed:
        return False
    return sum(script.flaky_test_failed for script in scripts) > 1 or not any(script.harmed_by for script in scripts)


def iterations_charged_for_the_machine(evidence: Evidence) -> Iterator[str]:
    """Every undue charge counts here, unless the flaky test is known to be its cause."""
    for goal, execution in _undue_charges(evidence):
        if not _is_down_to_the_flaky_test(evidence, execution):
            harm = [f"{each.harmed_by} in {each.place}" for each in evidence.scripts_of(execution) if each.harmed_by]
            yield f"{evidence.name(goal)}, execution {execution or 'none'}: {', '.join(harm) or 'no fault seen'}"


def stuck_goals(evidence: Evidence) -> Iterator[str]:
    """Each goal's last move is right, so each must complete."""
    for goal in evidence.goals:
        if (state := evidence.states.get(goal, "gone")) != "completed":
            yield f"{evidence.name(goal)} is {state}"


def blamed_for_the_flaky_test(evidence: Evidence) -> Iterator[str]:
    for goal, execution in _undue_charges(evidence):
        if _is_down_to_the_flaky_test(evidence, execution):
            failures = sum(script.flaky_test_failed for script in evidence.scripts_of(execution))
            yield f"{evidence.name(goal)}: it failed {failures} runs"


def green_bases_with_the_flaky_test(evidence: Evidence) -> list[Base]:
    bases = dict.fromkeys(goal.base for goal in evidence.goals.values())
    return [base for base in bases if base.project.has_flaky_test and not base.is_red]


def bases_whose_first_two_runs_failed(evidence: Evidence) -> Iterator[Base]:
    for base in green_bases_with_the_flaky_test(evidence):
        if evidence.flaky_results_at(base)[:2] == [True, True]:
            yield base


def bases_taken_for_red(evidence: Evidence) -> Iterator[Base]:
    """Green bases with the flaky test that some receipt calls `failed`."""
    called_red = {
        evidence.goals[receipt["goal"]["id"]].base
        for receipt in evidence.receipts
        if any(check.get("base") == "failed" for check in receipt["checks"])
    }
    yield from (base for base in green_bases_with_the_flaky_test(evidence) if base in called_red)


def bases_that_gave_fixed(evidence: Evidence) -> Iterator[Base]:
    """Green bases with the flaky test on which a result is `fixed`, so every run that was to confirm it was fooled."""
    fixed = {evidence.goals[each["goal"]["id"]].base for each in evidence.accepted if each["evidence"] == "fixed"}
    yield from (base for base in green_bases_with_the_flaky_test(evidence) if base in fixed)


COUNTERS: list[Callable[[Evidence], Iterator[str]]] = [
    accepted_results_that_fail_outside,
    fixed_that_fixed_nothing,
    iterations_charged_for_the_machine,
    stuck_goals,
]


def count(evidence: Evidence) -> dict[str, list[str]]:
    return {counter.__name__: list(counter(evidence)) for counter in COUNTERS}
