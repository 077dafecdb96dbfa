"""The main pages, an export and its verification with 100,000 receipts and 1,000,000 events, beside a tenth of that."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.costs import rig
from benchmarks.costs.figures import Figure

RECEIPTS, REQUESTS = (100_000, 10_000), 5
AGENT = 'echo $LOOPTOWER_ITERATION | tee progress.txt; seq 4; echo \'{"looptower": "usage", "input_tokens": 900, "cost": 0.01}\''  # noqa: E501
CHECK = "cat progress.txt; grep -qx 3 progress.txt"


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    repository = rig.repository(folder / "repository", 100, {"progress.txt": "0\n"})
    with ExitStack() as stack:
        sites = [stack.enter_context(rig.running(folder / str(count))) for count in RECEIPTS]
        pages = [_fill(site, repository, count) for site, count in zip(sites, RECEIPTS, strict=True)]
        cookies = [site.inside("signing_in") for site in sites]
        for name in pages[0]:
            times: list[list[float]] = [[], []]
            for index in [0, 1] * (rounds + 1):
                site, path = sites[index], pages[index][name]
                times[index].append(statistics.median(site.time_page(path, cookies[index]) for _ in range(REQUESTS)))
            what = f"100,000 receipts: {name}, beside 10,000"
            yield Figure(what, "ms", times[0][1:], times[1][1:], most_ratio=1.5)
        for command in ("export", "verify"):
            (ours, seconds), (theirs, _) = (_peak(site, command) for site in sites)
            what = f"100,000 receipts: peak memory of `{command}` ({seconds:.0f} s of CPU), beside 10,000"
            yield Figure(what, "MB", [ours], [theirs], most_ratio=1.1)


def _fill(site: rig.Site, repository: Path, count: int) -> dict[str, str]:
    """Copies one real goal over a year, and leaves another waiting for approval. Returns the pages."""
    site.add_loop("busy", repository, AGENT, CHECK, publish="none")
    model = site.dispatch("busy")
    site.answer(site.wait_for(lambda: site.items("/api/inbox"))[0], "approve")
    site.stop()
    site.inside("copying", model, count)
    site.up()
    goal = site.dispatch("busy")
    [item] = site.wait_for(lambda: site.items("/api/inbox"))
    site.wait_until_quiet()
    return {
        "the inbox": "/",
        "an approval": f"/inbox/{item['id']}/",
        "the digest": "/away/",
        "the loops": "/loops/",
        "a loop": "/loops/busy/",
        "the goals": "/goals/",
        "a goal": f"/goals/{goal}/",
        "the receipts": "/receipts/",
        "a receipt": f"/receipts/{site.receipts(goal)[-1]['id']}/",
        "the budgets": "/budgets/",
        "the harnesses": "/harnesses/",
    }


def _peak(site: rig.Site, command: str) -> tuple[float, float]:
    """Megabytes, and seconds of CPU."""
    export = site.home.with_name("export.jsonl")
    with (export if command == "export" else Path(os.devnull)).open("w") as output:
        arguments = [site.executable, "receipts", command, "busy" if command == "export" else export]
        process = subprocess.Popen(arguments, env=site.env, stdout=output)
    peak = 0
    # `ru_maxrss` would include this process's own memory, from before the exec.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        time.sleep(0.05)
    _, process.returncode, used = ended
    assert process.returncode == 0
    return peak / 1000, used.ru_utime + used.ru_stime
