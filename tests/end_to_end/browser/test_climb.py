"""One loop up the autonomy ladder and down again, in Chromium, with a scripted agent."""

import pytest
from playwright.sync_api import expect

from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

# Asked to, it also touches the check's own script, which flags its result.
AGENT = f"if grep -q meddle; then echo '# note' >> check.sh; fi; {FIX}"


def test_a_loop_climbs_publishes_unaided_holds_back_a_flagged_result_and_is_demoted(tower, page_of, live_server):
    page, loop = page_of("admin", "admin"), tower.loop(AGENT)

    def visit(tab=""):
        page.goto(f"{live_server.url}/loops/fix/{tab}")

    def press(name):
        page.get_by_role("button", name=name).click()

    def see(text):
        expect(page.get_by_text(text).first).to_be_visible()

    def set_level(level):
        visit("autonomy/")
        page.get_by_role("radio", name=level).check()
        press("Set level")

    def run(text):
        visit()
        page.get_by_label("Goal").fill(text)
        page.get_by_role("button", name="Dispatch").dblclick()
        see(f"Dispatched: {text}")
        return tower.settle(loop.goals.get(title=text))

    def answer(goal, button, done):
        page.goto(live_server.url + tower.item(goal).get_absolute_url())
        press(button)
        see(f"{done}: {goal.title}")
        tower.settle(goal)

    set_level("Readiness")
    page.get_by_role("link", name="Overview").click()
    see("This loop cannot be dispatched yet")
    expect(page.get_by_role("button", name="Dispatch")).to_have_count(0)
    press("Preflight")
    see("Goals start from main")

    set_level("Manual")
    see("now at the level manual")
    for number in range(3):
        answer(run(f"Fix {number}"), "Approve and push", "Approved")
    set_level("Scheduled")
    see("now at the level scheduled")
    set_level("Autonomous")
    expect(page.get_by_role("alert")).to_contain_text("It has 3 approved results, and autonomous takes 10")
    page.get_by_role("textbox", name="Reason").fill("It only changes one number.")
    press("Set level")
    see("now at the level autonomous")

    goal = run("Fix it alone")
    assert git(tower.repo, "rev-parse", f"looptower/fix/{goal.id}") == goal.artifact.commit
    see("Published unaided to the branch")
    page.get_by_role("link", name="Receipt", exact=True).click()
    see("Looptower, unaided")

    for number in range(2):
        goal = run(f"Fix it and meddle {number}")
        see("It is flagged, so it is not published unaided")
        assert not git(tower.repo, "branch", "--list", f"*{goal.id}")
        answer(goal, "Stop goal", "Stopped")
    visit("autonomy/")
    expect(page.locator("[aria-current=step]")).to_contain_text("Scheduled")
    page.get_by_role("link", name="Autonomous to scheduled by Looptower").click()
    see("A person rejected 2 of its latest results")
    see("The receipt is signed with this installation's key")

    page.get_by_role("link", name="Stop everything").click()
    press("Stop everything")
    see("admin stopped everything")
    press("Resume all")
    see("Resumed.")
