"""Gathers the evidence at the end of a run: from the API, the exported receipts, the repository and the processes."""

import base64
import json
import subprocess
from collections.abc import Iterator
from decimal import Decimal

from benchmarks.chaos import workload
from benchmarks.chaos.counters import Branch, Evidence, Json
from benchmarks.chaos.person import Person
from benchmarks.chaos.stage import Stage


def gather(stage: Stage, person: Person, killed_runs: set[str], patience: float) -> Evidence:
    """Call it once the person has finished. It stops the services."""
    probe = _probe(stage, person, patience)
    goals = list(all_items(stage, "/api/goals"))
    iterations = {goal["id"]: list(all_items(stage, f"/api/goals/{goal['id']}/iterations")) for goal in goals}
    person.stop()
    processes = stage.stop()
    receipts, unproven = _export(stage)
    stage.record.close()
    return Evidence(
        record=stage.record.lines,
        killed_runs=killed_runs,
        dispatched=person.goals,
        goals=goals,
        iterations=iterations,
        items=list(person.items.values()),
        receipts=receipts,
        unproven=unproven,
        branches=_branches(stage),
        probe=probe,
        processes=processes,
    )


def _probe(stage: Stage, person: Person, patience: float) -> str:
    """One more goal, with room for one run on each harness and $1 beyond what is booked. Any leak makes it wait."""
    receipts = [receipt for goal in person.goals for receipt in stage.site.receipts(goal)]
    booked = sum(Decimal(receipt["usage"]["booked"]["cost"]) for receipt in receipts)
    stage.add_harnesses(capacity=1)
    stage.must("PUT", "/api/budget", {"month": {"cost": str(booked + 1)}})
    person.order("reviewed")
    person.finish(patience)
    goal = stage.must("GET", f"/api/goals/{person.goals[-1]}")
    return "" if goal["state"] == "completed" else f"The last goal is {goal['state']}: {goal['detail']}"


def all_items(stage: Stage, path: str) -> Iterator[Json]:
    """Every item of one of the API's lists, page after page."""
    offset = 0
    while True:
        page = stage.must("GET", f"{path}?limit=1000&offset={offset}")["items"]
        yield from page
        if len(page) < 1000:
            return
        offset += len(page)


def _export(stage: Stage) -> tuple[list[Json], list[str]]:
    key = stage.folder / "public.pem"
    key.write_text(stage.site.cli("receipts", "key").stdout)
    receipts, unproven = [], []
    for loop in workload.LOOPS:
        export = stage.site.cli("receipts", "export", loop, check=False)
        verdict = stage.site.cli("receipts", "verify", "-", "--key", key, stdin=export.stdout, check=False)
        unproven += [done.stderr.strip() for done in (export, verdict) if done.returncode]
        statements = [json.loads(base64.b64decode(json.loads(line)["payload"])) for line in export.stdout.splitlines()]
        receipts += [each["predicate"] for each in statements if "kind" in each["predicate"]]
    return receipts, unproven


def _branches(stage: Stage) -> dict[str, Branch]:
    def git(*args: str) -> list[str]:
        command = ["git", "-C", str(stage.repository), *args]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    refs = (line.split() for line in git("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads"))
    return {
        name: Branch(commit, [line.split()[0] for line in git("show", f"{commit}:work.txt")])
        for name, commit in refs
        # It has no work in it, unless something wrongly moved it.
        if name != "main" or git("show", f"{commit}:work.txt")
    }
