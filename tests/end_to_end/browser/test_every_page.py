"""axe and the layout on every page: empty, busy and with very long text."""

import pytest

from loops.installation.roles import Role
from loops.models import Firing, Goal
from looptower.accounts import people
from receipts.models import Receipt
from tests.loops.triggers.queues.support import Team
from tests.support import busy
from tests.support.browser import LOOKS
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

LISTS = ["", "away/", "week/", "loops/", "goals/", "receipts/", "budgets/", "harnesses/", "people/", "changes/"]


def pages_of(goal):
    loop = [f"loops/{goal.loop.name}/{tab}" for tab in ("", "revisions/", "edit/")]
    return [*loop, f"goals/{goal.id}/", f"goals/{goal.id}/changes/"]


def test_an_empty_installation(look_at):
    look_at(
        [*LISTS, "new-loop/", "account/", "stop/", "login/", "nowhere/", people.invite("ada", Role.VIEWER, by="admin")]
    )


@pytest.mark.thorough
def test_a_busy_installation(look_at, tower, settings):
    items = busy.a_night(tower, settings)
    goal = items["approval"].goal
    receipts = [Receipt.objects.filter(kind=kind).first() for kind in ("iteration", "answer", "autonomy")]
    look_at(
        [
            *LISTS,
            *(item.get_absolute_url() for item in items.values()),
            *pages_of(goal),
            *(f"goals/{goal.id}/{form}/" for form in ("revise", "cancel")),
            *(f"loops/fix-ci/{tab}/" for tab in ("triggers", "firings", "autonomy", "revisions")),
            *(f"receipts/{receipt.id}/" for receipt in receipts),
            *("loops/shop/", "loops/shop/rails/", "harnesses/scripted-acp/", f"goals/{items['call'].goal_id}/"),
            f"firings/{Firing.objects.first().pk}/",
        ]
    )


@pytest.mark.thorough
def test_very_long_text(look_at, tower):
    word = "Unbroken" * 25
    script = f"{FIX}; echo {word * 9} | tee {word}"
    goal = tower.run(script, name=word[:55], text=f"{word}\n{word} " * 20, body=word * 5)
    tower.answer(goal, "send_back", note=f"{word} " * 40)
    tower.user("viewer", word[:150])
    goal = Goal.objects.get()
    look_at([*LISTS, *pages_of(goal), tower.item(goal).get_absolute_url()], LOOKS[::3])


@pytest.mark.thorough
def test_a_queue_at_work(look_at, tower):
    with Team(tower, "github") as team:
        paths = busy.a_queue(team)
    look_at(paths, LOOKS[::3])


@pytest.mark.thorough
def test_a_report_helper_goals_memory_and_stages(look_at, tower):
    look_at(busy.loops_that_feed_themselves(tower), LOOKS[::3])
