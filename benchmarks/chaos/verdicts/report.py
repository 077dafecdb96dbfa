"""Prints a run's figures, and writes down what happened to each goal."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.chaos.console import print_counters
from benchmarks.chaos.verdicts import counters
from benchmarks.chaos.verdicts.counters import Evidence
from benchmarks.chaos.verdicts.injector import Script
from benchmarks.chaos.verdicts.plan import Kind
from benchmarks.chaos.verdicts.run import Outcome


def print_figures(outcome: Outcome) -> None:
    evidence = outcome.evidence
    bases = {goal.base for goal in evidence.goals.values()}
    print(f"{len(evidence.goals)} goals on {len(bases)} bases of {len({base.project for base in bases})} repositories.")
    print(f"Moves made: {_tally(run.move for run in evidence.record.agents.values() if run.is_finished)}.")
    print(f"{evidence.charges.total()} iterations were used by {len(evidence.record.agents)} scripted agent runs.")
    print(f"Accepted results: {_tally(str(receipt['evidence']) for receipt in evidence.accepted)}.")
    print(f"Items besides approvals: {_tally(item['reason'] for item in outcome.items if item['kind'] != 'approval')}.")
    print(f"{outcome.logs_removed} logs outlasted their agent, and were removed by the benchmark.")
    _print_faults(evidence)
    _print_flaky_test(evidence)
    print_counters(outcome.found)


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common()) or "none"


def _print_faults(evidence: Evidence) -> None:
    print("\n| Fault | Planned | Hit something | Scripts that it harmed |\n|---|---|---|---|")
    for kind in Kind:
        hits = [strike.has_hit for strike in evidence.record.strikes if strike.fault.kind == kind]
        harmed = _tally(f"in {script.place}" for script in evidence.record.scripts if script.harmed_by == kind)
        print(f"| {kind} | {len(hits)} | {sum(hits)} | {harmed} |")


def _print_flaky_test(evidence: Evidence) -> None:
    blamed = list(counters.blamed_for_the_flaky_test(evidence))
    flaky = [goal for goal in evidence.goals.values() if goal.base.project.has_flaky_test]
    rows = {
        "Repositories that have it": len({goal.base.project for goal in flaky}),
        "Their goals": len(flaky),
        "Runs in which it failed": sum(script.flaky_test_failed for script in evidence.record.scripts),
        "Their green bases": len(counters.green_bases_with_the_flaky_test(evidence)),
        "Green bases at which it failed the first two runs": len(
            list(counters.bases_whose_first_two_runs_failed(evidence))
        ),
        "Green bases that a receipt calls red": len(list(counters.bases_taken_for_red(evidence))),
        "Green bases on which a result is `fixed`": len(list(counters.bases_that_gave_fixed(evidence))),
        "Iterations charged to an agent for it": len(blamed),
    }
    print("\n| The flaky test | Count |\n|---|---|")
    for name, count in rows.items():
        print(f"| {name} | {count} |")
    for case in blamed:
        print(f"blamed: {case}")


def write_histories(evidence: Evidence, path: Path) -> None:
    """For each goal: the scripts that ran for its base or for it, in order, and then its receipts."""
    lines = []
    for goal_id, goal in evidence.goals.items():
        own = {execution for execution, run in evidence.record.agents.items() if run.goal is goal}
        lines.append(f"{evidence.name(goal_id)}: {goal.base.project}, moves {', '.join(goal.moves)}")
        for script in evidence.record.scripts:
            if script.base is goal.base and script.execution in {"", *own}:
                lines.append(f"  {_describe(script)}")
        for receipt in evidence.receipts:
            if receipt["goal"]["id"] == goal_id:
                ending = f"{receipt['decision']}, {receipt['reason']}, {receipt['remaining']['iterations']} left"
                lines.append(f"  receipt: {ending}, {receipt['evidence']} {receipt['flags']}: {receipt['detail']!r}")
    path.write_text("\n".join(lines) + "\n")


def _describe(script: Script) -> str:
    words = [script.place, script.execution]
    if script.harmed_by:
        words.append(f"[{script.harmed_by}]")
    if script.flaky_test_failed:
        words.append("[the flaky test failed]")
    return " ".join(filter(None, words))
