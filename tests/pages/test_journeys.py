"""The pages in Chromium, with scripted agents."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page, log_in  # noqa: F401
from tests.support.tower import FIX


@pytest.fixture
def page(browser_page, live_server, tower):  # noqa: F811
    user = tower.user("operator", "ben")
    user.set_password("a long password")
    user.save()
    log_in(browser_page, live_server.url, "ben", "a long password")
    yield browser_page
    # Its polls must end before the database is emptied.
    browser_page.close()


def test_an_operator_dispatches_watches_and_approves_on_a_phone(tower, page):
    loop = tower.loop("echo All done.", FIX, limits={"iterations": 2})
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="Loops", exact=True).click()
    page.get_by_role("link", name="No goal has been dispatched").click()
    page.get_by_role("button", name="Dispatch").dblclick()
    expect(page.get_by_text("Dispatched: Make the check pass.")).to_be_visible()

    goal = tower.settle(loop.goals.get())
    expect(page.get_by_role("log")).to_contain_text("Fixed it.")
    expect(page).to_have_title("(1) Make the check pass. · Looptower")
    page.get_by_role("link", name="Review").click()
    page.get_by_label("New limit for iterations").press("Enter")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_label("Note").fill("Enter did not answer")
    page.get_by_role("button", name="Approve and push").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert tower.settle(goal).state == "completed"
    assert tower.receipts(goal, "answer")[0]["note"] == "Enter did not answer"


def test_the_keyboard_moves_and_a_lost_connection_or_login_is_noticed(tower, page):
    tower.run(FIX, text="The first goal")
    tower.run(FIX, name="other", text="The second goal")
    page.reload()
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="The second goal")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("k")
    expect(page.get_by_role("heading", name="The first goal")).to_be_visible()
    page.get_by_label("Note").press_sequentially("jk")

    page.context.set_offline(True)
    expect(page.get_by_text("Not updating since")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("Not updating since")).to_be_hidden()
    expect(page.get_by_label("Note")).to_have_value("jk")

    page.context.clear_cookies()
    expect(page.get_by_role("heading", name="Log in to Looptower")).to_be_visible()
