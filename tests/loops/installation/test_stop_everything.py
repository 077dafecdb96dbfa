"""No agent or reviewer starts while everything is stopped, however late the stop comes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from loops.engine import executions
from loops.installation import pauses
from loops.models import Execution, Goal, Iteration
from loops.worker import routing
from tests.harnesses.support import wait_for
from tests.support.tower import FIX

pytestmark = pytest.mark.slow


def test_a_stop_during_setup_starts_no_agent(tower):
    began, go = tower.folder / "began", tower.folder / "go"
    goal = tower.dispatch(tower.loop(FIX, setup=f"touch {began}; until [ -e {go} ]; do sleep 0.02; done"))
    iteration = tower.until(Iteration.objects.filter(step="prepare").first, skip=["prepare"])

    def prepare():
        routing.take_step("prepare", iteration.pk, tower.worker)
        connection.close()

    with ThreadPoolExecutor() as pool:
        step = pool.submit(prepare)
        wait_for(began.exists)
        pauses.set_paused(None, True, by="ada")
        go.touch()
        step.result()
    assert not executions.has_started(iteration.agent)
    assert list(Goal.objects.values_list("reason", "detail")) == [("paused", "ada stopped everything.")]

    pauses.set_paused(None, False, by="ada")
    assert tower.decisions(tower.settle(goal)) == [("complete", "verified")]


def test_a_stop_while_a_reviewers_checkout_is_made_starts_no_reviewer(tower, monkeypatch):
    tower.harness("echo VERDICT: pass", name="critic")
    checks = [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "critic", "criteria": "Is it?"}]
    goal = tower.dispatch(tower.loop(FIX, checks=checks))
    iteration = tower.until(Iteration.objects.filter(step="review").first, skip=["review"])
    folder_of = executions.review_folder

    def stop_then_name_the_folder(execution_id):
        pauses.set_paused(None, True, by="ada")
        return folder_of(execution_id)

    with monkeypatch.context() as patch:
        patch.setattr(executions, "review_folder", stop_then_name_the_folder)
        routing.take_step("review", iteration.pk, tower.worker)
    assert not executions.has_started(Execution.objects.get(role="reviewer"))

    pauses.set_paused(None, False, by="ada")
    assert tower.decisions(tower.settle(goal)) == [("complete", "verified")]
