"""Runs the chaos run and prints its figures. Exits 1 unless every counter is 0."""

import argparse
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from benchmarks.chaos import audit, counters
from benchmarks.chaos.console import print_counters, whole_number
from benchmarks.chaos.faults import PATIENCE, Faults
from benchmarks.chaos.person import Person
from benchmarks.chaos.stage import Stage


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--setup", choices=["embedded", "cluster"], default="embedded")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--iterations", type=whole_number, default=1000, help="at least this many agents start")
    parser.add_argument("--faults", type=whole_number, default=200)
    parser.add_argument("--at-once", type=whole_number, default=4, help="how many goals are open at a time")
    options = parser.parse_args()
    if not options.at_once:
        parser.error("--at-once must be at least 1")
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"The homes and logs are in {folder}, which is removed if the run passes.", file=sys.stderr)
    with Stage(folder, options.setup) as stage, Person(stage, options.seed, options.at_once) as person:
        found = run(stage, person, options)
    if any(found.values()):
        return 1
    shutil.rmtree(folder)
    return 0


def run(stage: Stage, person: Person, options: argparse.Namespace) -> dict[str, list[str]]:
    faults = Faults(stage, options.seed, person.open.__contains__)
    waits, loads, began = defaultdict[str, list[float]](list), [os.getloadavg()[0]], time.monotonic()
    exits, stalls = list[str](), list[str]()

    def revive() -> None:
        exits.extend(service.log.stem for service in stage.revive())

    for number, kind in enumerate(faults.plan(options.faults), 1):
        # Slightly ahead of an even spread, since the open goals still have iterations to run after the last.
        if not _reach(stage, 0.9 * options.iterations * (number - 1) / options.faults + 1, revive):
            break
        seconds = faults.strike(kind)
        revive()
        loads.append(os.getloadavg()[0])
        waits[kind].append(PATIENCE if seconds is None else seconds)
        stalls += [f"after fault {number}, {kind}"] if seconds is None else []
        news = f"{number:4} {kind:20} {waits[kind][-1]:5.1f} s, {stage.record.iterations} iterations"
        print(time.strftime("%H:%M:%S", time.gmtime()), news, file=sys.stderr)
    if not _reach(stage, options.iterations, revive):
        stalls.append(f"at {stage.record.iterations} iterations")
    person.finish(PATIENCE, revive)
    evidence = audit.gather(stage, person, faults.killed_runs, PATIENCE)
    found = counters.count(evidence) | {"stalls": stalls, "services_that_exited": exits}
    found["refused_dispatches"] = person.refusals

    print(f"Set-up {options.setup}, seed {options.seed}, {options.at_once} goals at once.")
    print(
        f"{time.monotonic() - began:.0f} s on {os.cpu_count()} cores, at a mean load of {statistics.mean(loads):.1f}."
    )
    _print_work(evidence, faults, sum(map(len, waits.values())))
    _print_times(evidence, waits)
    print_counters(found)
    return found


def _reach(stage: Stage, iterations: float, meanwhile: Callable[[], None]) -> bool:
    """False if agents stop starting before there have been that many."""
    seen, since = stage.record.iterations, time.monotonic()
    while stage.record.iterations < iterations and time.monotonic() - since < PATIENCE:
        meanwhile()
        time.sleep(0.1)
        if stage.record.iterations > seen:
            seen, since = stage.record.iterations, time.monotonic()
    return stage.record.iterations >= iterations


def _print_work(evidence: counters.Evidence, faults: Faults, struck: int) -> None:
    reviews = evidence.lines("reviewer")
    again = len(reviews) - len({(line.goal, line.iteration) for line in reviews})
    print(f"{len(evidence.lines('agent'))} iterations, {len(evidence.goals)} goals, {len(evidence.receipts)} receipts.")
    print(f"{len(reviews)} reviews, of which {again} were done again.")
    print(f"{struck} faults, with {len(faults.killed_runs)} runners killed.")
    print(f"{faults.messages['lost']} messages were lost, and {faults.messages['duplicated']} duplicates sent.")
    others = [item for item in evidence.items if item["kind"] != "approval"]
    print(f"Items besides approvals: {dict(Counter(item['kind'] for item in others)) or 'none'}.")
    for item in others:
        print(f"  {item['kind']} ({item['reason']}) on {item['goal_id']}: {item['detail']!r}")


def _print_times(evidence: counters.Evidence, waits: dict[str, list[float]]) -> None:
    moments = defaultdict(list)
    for line in evidence.record:
        if line.goal != "-":
            moments[line.goal].append(line.at)
    rows = dict(sorted(waits.items())) | {
        "all faults": [seconds for each in waits.values() for seconds in each],
        "a goal's longest pause": [max((b - a for a, b in pairwise(each)), default=0) for each in moments.values()],
    }
    print("\n| Seconds to progress | Count | Median | p95 | Worst |\n|---|---|---|---|---|")
    for name, times in rows.items():
        if times:
            p95 = sorted(times)[math.ceil(0.95 * len(times)) - 1]
            print(f"| {name} | {len(times)} | {statistics.median(times):.1f} | {p95:.1f} | {max(times):.1f} |")


if __name__ == "__main__":
    sys.exit(main())
