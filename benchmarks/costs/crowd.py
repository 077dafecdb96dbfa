"""200 agents at once, each writing 5 events a second, beside the same agents with nobody watching them."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.costs import rig
from benchmarks.costs.figures import Figure, p95

AGENTS = int(os.environ.get("BENCH_AGENTS", 200))
REQUESTS = 60
# It counts until the file appears, and then says how far it got.
COUNTER = '$| = 1; until (-e "$ARGV[0]/stop") { print ++$n, "\\n"; select undef, undef, undef, 0.2 } print "to $n\\n"'


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    repository, signals = rig.repository(folder / "repository", 100), folder / "signals"
    signals.mkdir()
    command = ["perl", "-e", COUNTER, str(signals)]
    with rig.running(folder) as site:
        site.add_loop("crowd", repository, "true", "true", concurrency=AGENTS, allow_no_change=True)
        site.add_harness("crowd", command, capacity=AGENTS)
        cookie, idle = site.inside("signing_in"), rig.megabytes(site.processes())
        goals = [site.dispatch("crowd") for _ in range(AGENTS)]
        heard = "SELECT count(*) FROM loops_execution WHERE status = 'running' AND heard_at IS NOT NULL"
        site.wait_for(lambda: site.ask(heard) == [(AGENTS,)], 3 * AGENTS)
        paths = ["/", "/goals/", "/loops/", "/loops/crowd/", f"/goals/{goals[-1]}/", "/receipts/"]
        load, pages = [_load() for _ in range(rounds)], [_pages(site, paths, cookie) for _ in range(rounds)]
        memory = rig.megabytes(site.processes()) - idle
        (signals / "stop").touch()
        site.wait_until_at_rest(3 * AGENTS)
        written, lost = _count_events(site)

        (signals / "stop").unlink()
        site.wait_until_quiet()
        with ExitStack() as stack:
            alone = [stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)) for _ in goals]
            stack.callback((signals / "stop").touch)
            time.sleep(1)
            load_alone = [_load() for _ in range(rounds)]
            pages_alone = [_pages(site, paths, cookie) for _ in range(rounds)]
            memory_alone = rig.megabytes([psutil.Process(each.pid) for each in alone])
    crowd = f"{AGENTS:,} agents"
    yield Figure(f"{crowd}: events lost, of {written:,}", "", [lost], most=0)
    yield Figure(f"{crowd}: page p95, beside the same agents alone", "ms", pages, pages_alone, most=200)
    yield Figure(f"{crowd}: memory added for each", "MB", [(memory - memory_alone) / AGENTS], most=25)
    yield Figure(f"{crowd}: cores in use, beside the same agents alone", "", load, load_alone)


def _load() -> float:
    return psutil.cpu_percent(3) * (os.cpu_count() or 1) / 100


def _pages(site: rig.Site, paths: list[str], cookie: str) -> float:
    for path in paths:
        site.time_page(path, cookie)
    return p95([site.time_page(path, cookie) for path in islice(cycle(paths), REQUESTS)])


def _count_events(site: rig.Site) -> tuple[int, int]:
    """How many lines the agents wrote, and how many of them the log lacks or has out of place."""
    written = lost = 0
    for iteration, result in site.ask("SELECT iteration_id, ended_with FROM loops_execution"):
        count = int(json.loads(result)["message"].rpartition("to ")[2])
        rows = site.ask("SELECT text FROM receipts_event WHERE stream = ? ORDER BY position", iteration)
        numbers = [int(text) for (row,) in rows if (text := json.loads(row).get("text", "")).isdigit()]
        written += count
        lost += max(count, len(numbers)) - sum(number == place for place, number in enumerate(numbers, 1))
    return written, lost
