"""The chaos run's short form: real workers die at each boundary between steps. The agents are scripts."""

import os
import sys

import pytest

from benchmarks.chaos import audit, counters, workload
from benchmarks.chaos.person import Person
from benchmarks.chaos.stage import Stage
from tests.chaos import dying

PATIENCE = 60

pytestmark = pytest.mark.skipif(
    "true" not in (os.environ.get("CI"), os.environ.get("TEST_SLOW")), reason="is slow: set TEST_SLOW=true"
)


def test_a_kill_on_either_side_of_any_boundary_loses_and_repeats_nothing(tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()
    stage = Stage(tmp_path, "embedded", [sys.executable, dying.__file__, marks])

    def not_yet_done():
        return dying.KILLS - {mark.name for mark in marks.iterdir()}

    with stage, Person(stage, seed=0, at_once=0) as person:
        # A run can end before its step hands over, and so pass a boundary by. Another goal then meets it.
        while not_yet_done() and not person.open and len(person.goals) < 4:
            person.order("reviewed")
            person.finish(PATIENCE)
        assert not_yet_done() == set()
        evidence = audit.gather(stage, person, killed_runs=set(), patience=PATIENCE)

    assert len((tmp_path / "deaths").read_text().split()) == len(dying.KILLS)
    assert {name: cases for name, cases in counters.count(evidence).items() if cases} == {}
    assert [item["kind"] for item in evidence.items] == ["approval"] * len(person.goals)
    assert len(evidence.lines("agent")) == workload.LINES * len(person.goals)
