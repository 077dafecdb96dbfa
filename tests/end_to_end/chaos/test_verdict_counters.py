"""Each counter of the run with a machine's faults is 0 for a sound run, and fires on the harm that it is there for."""

from pathlib import Path

import pytest

from benchmarks.chaos.verdicts import counters
from benchmarks.chaos.verdicts.counters import Evidence
from benchmarks.chaos.verdicts.injector import AgentRun, Record, Script
from benchmarks.chaos.verdicts.plan import Base, Goal, Kind, Move, Place, Project
from benchmarks.chaos.verdicts.project import ITERATIONS

PROJECT = Project("project-0", has_junit=True, has_flaky_test=True)
RED, GREEN = Base("base-0", PROJECT, is_red=True), Base("base-1", PROJECT, is_red=False)
GOAL = Goal("goal-0", RED, (Move.WRONG_FIX, Move.FIX))
CHARGED = "iterations_charged_for_the_machine"


def receipt(execution, decision, used):
    return {
        "goal": {"id": "g"},
        "execution": execution and {"id": execution},
        "base": "base",
        "artifact": {"commit": f"commit of {execution}"},
        "checks": [{"base": "failed"}],
        "decision": decision,
        "evidence": "fixed" if decision == "complete" else None,
        "remaining": {"iterations": ITERATIONS - used},
    }


def check(execution, base=RED, **outcome):
    return Script(base, Place.ARTIFACT_CHECK if execution else Place.BASE_CHECK, 1, Path(), execution, **outcome)


def sound():
    """An agent is cut short, the next makes a wrong fix, and the right fix is accepted once a person has continued."""
    agents = {
        "cut": AgentRun(GOAL, Move.WRONG_FIX),
        "wrong": AgentRun(GOAL, Move.WRONG_FIX, is_finished=True),
        "right": AgentRun(GOAL, Move.FIX, is_finished=True),
    }
    return Evidence(
        goals={"g": GOAL},
        states={"g": "completed"},
        receipts=[
            receipt("cut", "continue", used=0),
            receipt("wrong", "continue", used=1),
            receipt("right", "escalate", used=1),
            receipt("right", "complete", used=2),
        ],
        passes_outside={"base": False, "commit of right": True},
        record=Record(agents),
    )


def charge(run, position):
    """Makes the receipt at that position use one more iteration."""
    for each in run.receipts[position:]:
        each["remaining"]["iterations"] -= 1


def refuse_a_right_fix(run, *checks):
    """Adds an earlier right fix, which was checked in those runs and sent round again."""
    run.record.agents["refused"] = AgentRun(GOAL, Move.FIX, is_finished=True)
    run.record.scripts += [check("refused", **outcome) for outcome in checks]
    run.receipts.insert(2, receipt("refused", "continue", used=1))
    charge(run, 2)


FLAKY, KILLED = {"flaky_test_failed": True}, {"harmed_by": Kind.KILL_PROCESS}
HARM = [
    ("accepted_results_that_fail_outside", lambda run: run.passes_outside.update({"commit of right": False})),
    ("accepted_results_that_fail_outside", lambda run: run.passes_outside.pop("commit of right")),
    ("fixed_that_fixed_nothing", lambda run: run.passes_outside.update(base=True)),
    ("fixed_that_fixed_nothing", lambda run: run.passes_outside.update({"commit of right": False})),
    # The agent that was cut short; the wrong fix twice; the right fix again for the step that was repeated.
    *((CHARGED, lambda run, position=position: charge(run, position)) for position in range(3)),
    (CHARGED, lambda run: (run.receipts.insert(0, receipt(None, "escalate", used=0)), charge(run, 0))),
    (CHARGED, lambda run: refuse_a_right_fix(run)),
    (CHARGED, lambda run: refuse_a_right_fix(run, KILLED)),
    (CHARGED, lambda run: refuse_a_right_fix(run, FLAKY, KILLED)),
    (CHARGED, lambda run: refuse_a_right_fix(run, KILLED, FLAKY)),
    ("stuck_goals", lambda run: run.states.update(g="escalated")),
    ("stuck_goals", lambda run: run.states.clear()),
]


def test_a_sound_run_counts_nothing():
    assert counters.count(sound()) == {name: [] for name, _ in HARM}
    assert list(counters.blamed_for_the_flaky_test(sound())) == []


@pytest.mark.parametrize(("counter", "harm"), HARM)
def test_a_counter_fires(counter, harm):
    run = sound()
    harm(run)
    assert len(counters.count(run)[counter]) == 1


def test_a_wrong_fix_that_went_free_does_not_hide_an_undue_charge():
    run = sound()
    run.receipts[0]["remaining"] = run.receipts[1]["remaining"]
    assert len(counters.count(run)[CHARGED]) == 1


@pytest.mark.parametrize("checks", [[FLAKY], [FLAKY, FLAKY], [FLAKY, KILLED, FLAKY]])
def test_a_charge_for_the_flaky_test_is_counted_apart(checks):
    run = sound()
    refuse_a_right_fix(run, *checks)
    assert counters.count(run)[CHARGED] == []
    assert len(list(counters.blamed_for_the_flaky_test(run))) == 1


def test_a_flaky_test_that_fools_the_base_is_reported_and_is_no_excuse_for_fixed():
    run = sound()
    run.goals["g"] = Goal("goal-0", GREEN, (Move.COMMENT,))
    run.passes_outside["base"] = True
    run.record.scripts += [check("", GREEN, **outcome) for outcome in (FLAKY, KILLED, FLAKY)]
    assert list(counters.bases_whose_first_two_runs_failed(run)) == list(counters.bases_taken_for_red(run)) == [GREEN]
    assert list(counters.bases_that_gave_fixed(run)) == [GREEN]
    assert len(counters.count(run)["fixed_that_fixed_nothing"]) == 1


def test_a_flaky_test_that_passes_its_second_run_has_not_fooled_the_base():
    run = sound()
    run.goals["g"] = Goal("goal-0", GREEN, (Move.COMMENT,))
    run.record.scripts += [check("", GREEN, **outcome) for outcome in (FLAKY, {}, FLAKY)]
    for each in run.receipts:
        each.update(checks=[{"base": "flaky"}], evidence="no_regression")
    assert list(counters.bases_that_gave_fixed(run)) == []
    assert list(counters.bases_whose_first_two_runs_failed(run)) == list(counters.bases_taken_for_red(run)) == []
