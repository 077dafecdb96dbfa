"""axe and the layout on every page: empty, busy and with very long text. TEST_SCREENSHOTS=FOLDER keeps pictures."""

import os
from pathlib import Path

import pytest

from loops.models import Firing, Goal
from loops.roles import Role
from looptower.accounts import people
from receipts.models import Receipt
from tests.queues.support import Team
from tests.support import busy, needs
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

AXE = needs.TOOLS.parent / "axe-core" / "axe.min.js"
LISTS = ["", "away/", "week/", "loops/", "goals/", "receipts/", "budgets/", "harnesses/", "people/", "changes/"]
FAULTS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .map(each => `${each.id}: ${each.nodes[0].html.slice(0, 200)} ${each.nodes[0].any[0]?.message ?? ""}`)"""
SPILLED = """() => [...document.querySelectorAll(".lead")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => `"${each.innerText}" leaves its column`)"""
# Each colour scheme at each width.
LOOKS = [(1440, "light"), (1440, "dark"), (390, "light"), (390, "dark")]


@pytest.fixture
def look_at(page_of, live_server, request):
    if not AXE.exists():
        needs.missing("needs axe-core in .cache/tools")
    page, refused = page_of("admin", "admin"), []
    # An empty inbox reloads itself when its first item arrives, which would race with the first visit.
    page.goto("about:blank")
    page.on("console", lambda message: "Content Security Policy" in message.text and refused.append(message.text))

    def look(paths, looks=LOOKS):
        faults = []
        for number, path in enumerate(paths):
            assert page.goto(f"{live_server.url}/{path.lstrip('/')}").status in (200, 404), path
            page.evaluate(AXE.read_text())
            for width, scheme in looks:
                page.set_viewport_size({"width": width, "height": 900})
                page.emulate_media(color_scheme=scheme)
                found = page.evaluate(FAULTS) + page.evaluate(SPILLED)
                faults += [f"{path} {width} {scheme} {fault}" for fault in found]
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    faults.append(f"{path} is wider than {width}")
                if folder := os.environ.get("TEST_SCREENSHOTS"):
                    name = f"{request.node.name.split('_')[2]}-{number:02}-{width}-{scheme}.png"
                    page.screenshot(path=Path(folder, name), full_page=True)
        assert not faults + refused, "\n".join(faults + refused)

    return look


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
