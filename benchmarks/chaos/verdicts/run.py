"""Takes a plan's goals through an installation, and gathers the evidence."""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.audit import all_items
from benchmarks.chaos.counters import Json
from benchmarks.chaos.verdicts import counters, judge
from benchmarks.chaos.verdicts.counters import Evidence
from benchmarks.chaos.verdicts.person import Dispatcher
from benchmarks.chaos.verdicts.plan import Goal
from benchmarks.chaos.verdicts.stage import VerdictStage

# The seconds that one goal may take, and that the run may go without a dispatch or an ending.
PATIENCE_SECONDS = 120.0


@dataclass
class Outcome:
    evidence: Evidence
    # The cases of each counter that must be 0.
    found: dict[str, list[str]]
    # Every inbox item that the scripted person saw.
    items: list[Json]
    logs_removed: int


def run(folder: Path, goals: Sequence[Goal], seed: int, at_once: int) -> Outcome:
    """Raises CannotMount where it has no right to mount a tmpfs."""
    with VerdictStage(folder, goals, seed) as stage:
        with Dispatcher(stage, at_once, PATIENCE_SECONDS) as person:
            exits = _wait(stage, person)
        stage.disk.wait_for_room()
        evidence = _gather(stage, person)
    undispatched = [
        f"{goal.name}: {''.join(person.refusals[-1:]) or 'no reply'}" for goal in goals[len(person.goals) :]
    ]
    found = counters.count(evidence) | {"goals_never_dispatched": undispatched, "services_that_exited": exits}
    return Outcome(evidence, found, list(person.items.values()), stage.disk.logs_removed)


def _wait(stage: VerdictStage, person: Dispatcher) -> list[str]:
    """Waits until every goal has ended or the run has stalled. Returns the services that had to be started again."""
    exits: list[str] = []
    ended, since = 0, time.monotonic()
    while not person.is_done and time.monotonic() - since < PATIENCE_SECONDS + 5:
        time.sleep(0.2)
        # A service may be unable to start on a full disk, and one exit should count once.
        if not stage.disk.is_being_filled:
            exits += [service.log.stem for service in stage.revive()]
        if (now_ended := len(person.goals) - len(person.open)) > ended:
            if now_ended // 20 > ended // 20:
                print(time.strftime("%H:%M:%S", time.gmtime()), f"{now_ended} goals have ended", file=sys.stderr)
            ended, since = now_ended, time.monotonic()
    return exits


def _gather(stage: VerdictStage, person: Dispatcher) -> Evidence:
    """It stops the services, and then judges from outside."""
    states = {goal["id"]: goal["state"] for goal in all_items(stage, "/api/goals")}
    receipts = [
        receipt
        for project in stage.projects
        for receipt in all_items(stage, f"/api/loops/{project.name}/receipts")
        if receipt["kind"] == "iteration"
    ]
    stage.stop()
    record = stage.injector.final_record()
    evidence = Evidence(dict(zip(person.goals, stage.goals, strict=False)), states, receipts, {}, record)
    bases = {commit: base for base, commit in stage.commits.items()}
    for receipt in evidence.accepted:
        base, commit = evidence.goals[receipt["goal"]["id"]].base, receipt["artifact"]["commit"]
        if judge.is_published(stage.repository_of(base.project), commit):
            bases[commit] = base

    def passes(commit: str) -> bool:
        base = bases[commit]
        return judge.passes(stage.repository_of(base.project), commit, stage.commits[base], stage.server.url)

    with ThreadPoolExecutor(3) as pool:
        evidence.passes_outside = dict(zip(bases, pool.map(passes, bases), strict=True))
    return evidence
