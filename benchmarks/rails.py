"""What a tool rail adds to a call. The real programs run against a scripted model: `python -m benchmarks.rails`.

A call's time is the gap between two requests at the model, so it covers the question, the gate and the command.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import django

from harnesses import control
from harnesses.protocol.job import Caps, Job, Status, ToolRail, ToolRails
from tests.support.scripted_model import ScriptedModel, Shell, Text

LIMIT_MS = 50
CALLS = 30
RAILS = {
    "no rail": [],
    "20 patterns": [ToolRail("deny", deny_commands=[f"deploy-{number} *" for number in range(20)])],
    "a script": [ToolRail("script", script="true")],
}


def gaps(harness_for: Any, rails: list[ToolRail]) -> list[float]:
    """In milliseconds, without the first calls, which warm the program up."""
    asked: list[float] = []

    def reply(_: object) -> Shell | Text:
        asked.append(time.perf_counter())
        return Shell(f"touch file-{len(asked)} && ls | wc -l") if len(asked) <= CALLS else Text("Done.")

    with tempfile.TemporaryDirectory() as scratch, ScriptedModel([reply]) as model:
        checkout, folder = Path(scratch, "checkout"), Path(scratch, "run")
        subprocess.run(["git", "init", "--quiet", checkout], check=True)
        job = {"id": "run", "checkout": str(checkout), "prompt": "Go.", "caps": Caps(300, 60)}
        control.start(folder, Job(**job, rails=ToolRails(rails, folder=str(checkout)), **harness_for(model)))
        while not (result := control.collect(folder)):
            time.sleep(0.2)
        if result.status is not Status.FINISHED or len(list(checkout.glob("file-*"))) != CALLS:
            sys.exit(f"The run did not make its calls: {result.detail}")
    return [1000 * (after - before) for before, after in pairwise(asked[3:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, is_met = parser.parse_args().rounds, True
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.support.agents import REAL

    print("| Program | Rail | Median call (quartiles) | Added | Ratio |\n|---|---|---|---|---|")
    for name, harness_for in REAL.items():
        times: dict[str, list[float]] = {kind: [] for kind in RAILS}
        for _ in range(rounds):
            for kind, rails in RAILS.items():
                times[kind] += gaps(harness_for, rails)
        baseline = statistics.median(times["no rail"])
        for kind, taken in times.items():
            low, median, high = statistics.quantiles(taken)
            spread = f"{median:.0f} ms ({low:.0f} to {high:.0f})"
            print(f"| {name} | {kind} | {spread} | {median - baseline:+.0f} ms | {median / baseline:.2f} |", flush=True)
        is_met &= statistics.median(times["20 patterns"]) - baseline < LIMIT_MS
    if not is_met:
        sys.exit(f"A built-in rail added {LIMIT_MS} ms or more.")


if __name__ == "__main__":
    main()
