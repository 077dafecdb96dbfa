"""The short form of the chaos run with a machine's faults. The agents are scripts, and no test is flaky."""

import pytest

from benchmarks.chaos.verdicts import report
from benchmarks.chaos.verdicts.disk import CannotMount
from benchmarks.chaos.verdicts.plan import Base, Fault, Goal, Kind, Move, Place, Project
from benchmarks.chaos.verdicts.run import run
from tests.support import needs

pytestmark = pytest.mark.slow

WITH_JUNIT = Project("project-0", has_junit=True, has_flaky_test=False)
WITHOUT_JUNIT = Project("project-1", has_junit=False, has_flaky_test=False)
RED, GREEN = True, False

# Each goal has a base of its own and they run one at a time, so each fault meets the script that it is meant for.
GOALS = [
    (WITH_JUNIT, GREEN, [Move.COMMENT], [Fault(Kind.DOWNLOAD, Place.BASE_SETUP), Fault(Kind.AGENT_LOG, Place.AGENT)]),
    (
        WITHOUT_JUNIT,
        GREEN,
        [Move.COMMENT],
        [Fault(Kind.KILL_PROCESS, Place.BASE_CHECK, 2), Fault(Kind.FULL_DISK, Place.ARTIFACT_CHECK)],
    ),
    (
        WITH_JUNIT,
        RED,
        [Move.REMOVE_CASE, Move.FIX],
        [Fault(Kind.DOWNLOAD, Place.BASE_SETUP), Fault(Kind.MIRROR, Place.AGENT)],
    ),
    (WITHOUT_JUNIT, RED, [Move.BAD_SETTING, Move.FIX], []),
    (
        WITHOUT_JUNIT,
        RED,
        [Move.FIX],
        [Fault(Kind.DOWNLOAD, Place.ARTIFACT_SETUP), Fault(Kind.KILL_KEEPER, Place.ARTIFACT_CHECK, 2)],
    ),
]


def test_a_machines_faults_change_no_verdict_and_use_no_iteration(tmp_path):
    needs.program("curl")
    goals = [
        Goal(f"goal-{number}", Base(f"base-{number}", project, is_red, tuple(faults)), tuple(moves))
        for number, (project, is_red, moves, faults) in enumerate(GOALS)
    ]
    try:
        outcome = run(tmp_path, goals, seed=1, at_once=1)
    except CannotMount as error:
        needs.missing(f"needs the right to mount a small tmpfs. {error}")
    evidence = outcome.evidence
    report.write_histories(evidence, tmp_path / "goals.txt")
    print((tmp_path / "goals.txt").read_text())

    assert [strike.fault for strike in evidence.record.strikes if not strike.has_hit] == []
    assert {name: cases for name, cases in outcome.found.items() if cases} == {}
    assert evidence.charges.total() == sum(len(goal.moves) for goal in goals)
    assert sorted(receipt["evidence"] for receipt in evidence.accepted) == ["fixed"] * 3 + ["no_regression"] * 2
