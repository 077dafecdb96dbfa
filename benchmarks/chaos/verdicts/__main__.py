"""Runs scripted goals under a machine's faults and a flaky test. Exits 1 unless every counter is 0."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.chaos.console import whole_number
from benchmarks.chaos.verdicts import plan, report
from benchmarks.chaos.verdicts.disk import CannotMount
from benchmarks.chaos.verdicts.run import run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos.verdicts", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--goals", type=whole_number, default=500)
    parser.add_argument("--at-once", type=whole_number, default=6, help="how many goals are open at a time")
    kinds = [*map(str, plan.Kind), "flaky"]
    parser.add_argument("--without", nargs="+", choices=kinds, default=[], help="faults to leave out")
    parser.add_argument("--keep", action="store_true", help="keep the run's folder even if it passes")
    options = parser.parse_args()
    if not (options.goals and options.at_once):
        parser.error("--goals and --at-once must be at least 1")
    # The disk must be unmounted however the run ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder, began = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    print(f"The logs, the database and each goal's history go to {folder}, unless the run passes.", file=sys.stderr)
    try:
        outcome = run(folder, plan.make(options.seed, options.goals, options.without), options.seed, options.at_once)
    except CannotMount as error:
        shutil.rmtree(folder)
        parser.exit(
            2, f"{str(error).strip()}\nRun this on Linux as root, or under `unshare --map-root-user --mount`.\n"
        )
    seconds = time.monotonic() - began
    print(f"Seed {options.seed}, {options.at_once} goals at once, {seconds:.0f} s on {os.cpu_count()} cores.")
    report.print_figures(outcome)
    report.write_histories(outcome.evidence, folder / "goals.txt")
    if any(outcome.found.values()):
        return 1
    if not options.keep:
        shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
