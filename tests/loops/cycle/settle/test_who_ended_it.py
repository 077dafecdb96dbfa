"""A run that a person or a shutdown ends says who and why: on the timeline, in the receipt and in the terminal."""

import pytest
from django.conf import settings

from loops.goals import goal_actions
from loops.installation import pauses
from loops.worker import shutdown
from tests.loops.cycle.settle.test_endings import terminal
from tests.loops.views.reading import words

pytestmark = pytest.mark.slow


def at_work(tower):
    started = tower.folder / "started"
    goal = tower.dispatch(tower.loop(f"touch {started}; sleep 600"))
    tower.until(started.exists)
    return goal, started


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (lambda goal: pauses.set_paused(None, True, by="grace"), "grace stopped everything."),
        (lambda goal: goal_actions.cancel(goal.id, by="grace"), "Cancelled by grace."),
        (lambda goal: goal_actions.revise(goal.id, "Something else.", by="grace"), "Revised by grace."),
        (lambda goal: shutdown.drain(), "Looptower was shut down on the host {host}."),
    ],
    ids=["stop", "cancel", "revise", "shutdown"],
)
def test_it_says_who_and_why(tower, client, capfd, end, said):
    goal, _ = at_work(tower)
    end(goal)
    receipt = tower.until(lambda: tower.receipts(goal))[0]
    said = said.format(host=settings.HOST)
    assert (receipt["execution"]["ended_because"], receipt["detail"][: len(said)]) == (said, said)
    goal_actions.cancel(goal.id, by="ada")
    goal = tower.settle(goal)
    client.force_login(tower.user("operator"))
    for shown in (words(client.get(goal.get_absolute_url())), terminal(goal, capfd)):
        assert said in shown


def test_stopping_everything_again_and_again_is_not_blamed_on_the_machine(tower):
    goal, started = at_work(tower)
    for stops in (1, 2, 3):
        tower.until(started.exists)
        started.unlink()
        pauses.set_paused(None, True, by="grace")
        tower.until(lambda stops=stops: len(tower.receipts(goal)) == stops)
        pauses.set_paused(None, False, by="grace")
    assert [decision for decision, _ in tower.decisions(goal)] == ["continue"] * 3
