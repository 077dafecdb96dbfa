"""An installation with a scheduled loop that has run once, and nothing to do."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.costs import rig
from benchmarks.costs.figures import Figure

SECONDS = 10


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    repository = rig.repository(folder / "repository", 100)
    cpu, memory = [], []
    with rig.running(folder) as site:
        triggers = [{"name": "daily", "every": "24h"}]
        site.add_loop("idle", repository, "true", "true", allow_no_change=True, triggers=triggers)
        site.dispatch("idle")
        site.wait_until_at_rest()
        site.time_page("/loops/", site.inside("signing_in"))
        processes = site.processes()
        for _ in range(rounds):
            before = rig.cpu_seconds(processes)
            time.sleep(SECONDS)
            cpu.append(100 * (rig.cpu_seconds(processes) - before) / SECONDS)
            memory.append(rig.megabytes(processes))
    yield Figure("An idle installation: share of a core", "%", cpu, most=3)
    yield Figure("An idle installation: memory", "MB", memory, most=400)
