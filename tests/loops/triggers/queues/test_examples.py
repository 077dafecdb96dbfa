"""CI repair and a Symphony workflow, against test doubles. The agents are scripts."""

import re

import pytest
from click.testing import CliRunner

from loops.api import hooks
from loops.installation import secrets
from looptower.cli import main
from tests.loops.triggers.support import SECRET, outcomes, signed
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

LOG = "".join(f"2027-01-04T09:00:00.0000000Z {line}\n" for line in ["noise"] * 9000 + ["wrong: 41", "##[error]Exit 2"])


def test_a_failed_run_gets_a_fix_on_its_branch_and_that_fix_starts_no_other(github, client, monkeypatch):
    monkeypatch.setattr(hooks, "OUTCOME_WAIT_SECONDS", 0)
    tower, main_tip = github.tower, github.git.tip()
    secrets.store("ci-hook", SECRET)
    github.apply(github.example("repair-ci"))

    def fail(branch, run_id):
        run = {"id": run_id, "conclusion": "failure", "html_url": "https://github.com/acme/app/actions/runs/1"}
        run |= {"head_branch": branch, "head_sha": github.git.tip(branch)}
        body, headers = signed("github", {"workflow_run": run}, event="workflow_run")
        assert client.post("/hooks/repair-ci/ci", body, "application/json", headers=headers).status_code == 202
        return outcomes(tower)

    github.git.commit({"feature": "1\n"}, "feature")
    run_id = github.hub.add_run({"lint": ("success", "All clean."), "tests": ("failure", LOG)})
    fail("feature", run_id)
    goal = github.approve(tower.settle(github.poll()[0]))

    [prompt] = tower.prompts(goal)
    assert "Job: tests" in prompt and "wrong: 41" in prompt and "All clean." not in prompt and len(prompt) < 6000
    assert (github.git.tip("feature"), github.git.tip()) == (goal.published.commit, main_tip)
    assert fail("feature", run_id) == ["started", "own_commit"]

    github.hub.fail("/jobs")
    assert fail("main", run_id)[-1] == "started"
    assert "logs could not be read. GitHub answered 502" in tower.prompts(tower.settle(github.poll()[1]))[0]


def test_an_imported_workflow_runs_once_it_has_a_check(linear):
    done = CliRunner().invoke(main, ["import-symphony", str(ROOT / "examples/symphony/WORKFLOW.md")])
    linear.hub.add("Fix the answer", "It should be 42.")
    source = linear.pointed_here(done.stdout.replace("0a1b2c3d4e5f", linear.hub.project))
    linear.apply(source)
    assert linear.poll() == []

    source = re.sub(r"(?m)^preflight:.*\n(  .*\n)+", "", source)
    source = re.sub(r"(?m)^checks:.*\n(  .*\n)+", "checks: [{name: tests, run: make test}]\n", source)
    linear.apply(source, "true", "echo 42 > answer.txt")
    goal = linear.approve(linear.tower.settle(linear.poll()[0]))

    first, second = linear.tower.prompts(goal)
    assert first.startswith("Resolve ENG-1: Fix the answer\n\nIt is in Todo, has the labels agent,")
    assert first.count("```\nIt should be 42.\n```") == 1 and "retry" not in first and "This is retry 1." in second
    assert [pull["sha"] for pull in linear.github.pulls] == [goal.published.commit]
