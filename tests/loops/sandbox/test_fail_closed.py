"""With no sandbox that works, only a loop with `sandbox: none` starts anything, and the operator gets the remedy."""

import json
import shutil

import pytest
from click.testing import CliRunner

from harnesses.sandbox import registry
from loops.errors import Refused
from loops.installation import heartbeats
from loops.models import Goal, Heartbeat, Loop
from loops.preflight import service
from loops.sandbox import backend
from looptower import demo
from looptower.cli import main
from tests.loops.sandbox.support import apply_file
from tests.loops.views.reading import words
from tests.support.repos import write
from tests.support.tower import FIX


@pytest.fixture
def claude(tower):
    """A harness whose program notes in a file that it was started."""
    write(tower.folder, {"bin/claude": f"#!/bin/sh\ntouch {tower.folder}/started\n"})
    (tower.folder / "bin/claude").chmod(0o755)
    return tower.harness("", name="claude", kind="claude-code", command=[f"{tower.folder}/bin/claude"])


@pytest.mark.parametrize("setting", [None, "required"])
def test_nothing_starts_and_each_place_gives_the_remedy(tower, visitor, break_sandbox, claude, setting):
    break_sandbox()
    gates = [{"name": "own", "run": f"touch {tower.folder}/started"}]
    loop, warned = apply_file(tower, tower.folder / "LOOP.md", harness="claude", sandbox=setting, preflight=gates)
    with pytest.raises(Refused) as refusal:
        tower.dispatch(loop)
    page = words(visitor("viewer").get(loop.get_absolute_url()))
    doctor = CliRunner().invoke(main, ["doctor"])
    for said in (warned, str(refusal.value), page, service.test_harness(claude).why_not):
        assert "cannot start (bwrap: No permissions)" in said
        assert registry.find_sandbox().remedy.split("`")[0].strip() in said
        assert "sandbox: none" in said
    assert doctor.exit_code == 1
    assert not (tower.folder / "started").exists()
    assert not Goal.objects.exists()


def test_doctor_gives_its_findings_as_text_and_as_json(break_sandbox, capfd):
    break_sandbox()
    CliRunner().invoke(main, ["doctor"])
    assert registry.find_sandbox().remedy in capfd.readouterr().out
    CliRunner().invoke(main, ["doctor", "--json"])
    findings = json.loads(capfd.readouterr().out)
    assert (findings["sandbox"], findings["back_ends"][0]["installed"]) == (None, True)


def test_doctor_names_the_sandbox_that_works(bubblewrap, capfd):
    assert CliRunner().invoke(main, ["doctor"]).exit_code == 0
    assert "checks run in bubblewrap" in capfd.readouterr().out


def test_a_harness_is_tested_bare_only_once_a_loop_runs_it_so(tower, break_sandbox, claude):
    break_sandbox()
    tower.loop(FIX, name="other", sandbox="none")
    service.test_harness(claude)
    assert not (tower.folder / "started").exists()
    tower.loop(harness="claude", sandbox="none")
    service.test_harness(claude)
    assert (tower.folder / "started").exists()


def test_a_dashboard_with_no_worker_does_not_speak_for_the_workers(tower, break_sandbox):
    break_sandbox()
    tower.harness(FIX)
    Heartbeat.objects.all().delete()
    Heartbeat.objects.create(id="elsewhere", role=Heartbeat.Role.EXECUTE, host="elsewhere")
    assert [beat.host for beat in heartbeats.alive()] == ["elsewhere"]
    loop, warned = apply_file(tower, tower.folder / "LOOP.md", sandbox="auto")
    assert (backend.expected(loop.revision.definition).kind, "sandbox" in warned) == ("on_workers", False)


def test_the_demo_runs_bare_only_where_no_sandbox_works_and_says_so(tower, break_sandbox, monkeypatch):
    monkeypatch.setattr(demo, "LOOPS", demo.LOOPS[:1])
    double = break_sandbox()
    demo.install()
    assert "no sandbox" in demo.welcome()[-1]
    goal = tower.settle(Goal.objects.get())
    assert (goal.state, tower.receipts(goal)[-1]["execution"]["sandbox"]) == ("awaiting_approval", "none")
    shutil.rmtree(double.parent)
    demo.install()
    assert Loop.objects.get().revision.definition.sandbox == ("auto" if registry.find_sandbox().works else "none")
