"""Verifying a goal's later artifacts, beside its first, when setup takes 20 s and its inputs stay the same."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.costs import iterations, rig
from benchmarks.costs.figures import Figure

# It installs 2,000 files from a lock file.
SETUP = "sleep 20; mkdir deps; for name in $(cat deps.lock); do echo installed > deps/$name; done"
CHECK = "sleep 1; cat progress.txt; grep -qx installed deps/1 && grep -qx 3 progress.txt"


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    lock = "".join(f"{number}\n" for number in range(2000))
    repository = rig.repository(folder / "repository", 5000, {"deps.lock": lock, "progress.txt": "0\n"})
    times: list[list[float]] = []
    with rig.running(folder) as site:
        site.add_loop("setup", repository, iterations.AGENT, CHECK, setup=SETUP)
        for _ in range(rounds):
            goal = site.dispatch("setup")
            site.wait_until_at_rest()
            assert site.decisions(goal) == [("continue", "checks_failed")] * 2 + [("complete", "verified")]
            times.append([_verifying(site, receipt) for receipt in site.receipts(goal)])
    first, failing, passing = zip(*times, strict=True)
    for what, later in (("that still fails", failing), ("that passes", passing)):
        yield Figure(f"Verifying a later artifact {what} after a 20 s setup, beside the first", "s", later, first, 0.2)


def _verifying(site: rig.Site, receipt: dict) -> float:
    """From the artifact's event to the receipt."""
    events = site.items(f"/api/iterations/{receipt['iteration']['id']}/events")
    [stored] = [event["at"] for event in events if event["kind"] == "artifact"]
    return rig.seconds_at(receipt["at"]) - rig.seconds_at(stored)
