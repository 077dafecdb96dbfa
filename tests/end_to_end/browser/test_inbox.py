"""The pages in Chromium, with scripted agents."""

import re
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from loops.models import Loop
from looptower.accounts.models import Token
from tests.support import busy
from tests.support.tower import FIX

pytestmark = pytest.mark.slow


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
    page.get_by_label("Username").fill("ben")
    page.get_by_label("Password").fill("a long password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="The first goal")).to_be_visible()
    expect(page.get_by_label("Note")).to_have_value("jk")


def test_two_operators_answer_at_once_and_the_later_keeps_every_note(tower, page, page_of):
    goal = tower.run(FIX)
    other = page_of("operator", "ada")
    for each in (page, other):
        each.reload()
        each.get_by_role("link", name="Make the check pass.").click()
        if each is page:
            each.locator(".diff .added td").nth(1).click()
        else:
            each.wait_for_load_state()
            for key in ("d", "ArrowDown", "ArrowDown", "Enter"):
                each.keyboard.press(key)
        each.keyboard.type("Say why it is 42")
        each.keyboard.press("Escape")
        each.keyboard.press("n")
        each.keyboard.type("Nearly")
    for each in (page, other):
        each.evaluate("setTimeout(() => document.querySelector('[value=send_back]').click(), 200)")
    for each in (page, other):
        expect(each.get_by_text(re.compile("Sent back: |already answered this item")).first).to_be_visible()

    [answer] = tower.receipts(goal, "answer")
    assert answer["note"] == 'Nearly\n\nOn line 1 of "answer.txt": Say why it is 42'
    late = other if answer["by"] == "ben" else page
    expect(late.get_by_text(f"{answer['by']} already answered").first).to_be_visible()
    expect(late.get_by_label("Your note, which was not sent")).to_have_value(answer["note"])


def test_each_kind_of_item_leads_with_its_evidence_and_is_cleared_by_keyboard(tower, page, settings):
    items = busy.one_item_of_each_kind(tower, settings)
    page.reload()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    for kind, evidence, action in [
        ("uncertain", "What is known", "continue"),
        ("error", "No such registry", "continue"),
        ("blocked", "Which rate applies", "continue"),
        ("approval", "The strongest evidence", "approve"),
        ("budget", "More would buy", "continue"),
        ("stop", "The diagnosis", "continue"),
    ]:
        page.wait_for_url(f"**{items[kind].get_absolute_url()}")
        expect(page.get_by_text(evidence).first).to_be_in_viewport()
        page.keyboard.press("a")
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: not url.endswith(items[kind].get_absolute_url()))  # noqa: B023
        items[kind].refresh_from_db()
        assert (items[kind].action, items[kind].closed_by) == (action, "ben")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()


def test_an_admin_makes_a_loop_from_an_example(tower, page_of):
    tower.harness(FIX)
    tower.source()
    page = page_of("admin", "root")
    page.get_by_role("link", name="Choose a repository").click()
    page.get_by_text("Start from an example instead").click()
    page.get_by_role("radio", name="fix-tests").check()
    page.get_by_label("Repository", exact=True).fill(str(tower.repo))
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#prompt")).to_contain_text("Make the failing tests pass.")

    editor = page.get_by_label("LOOP.md")
    editor.fill(editor.input_value().replace("only_if_failing", "only_if_faling"))
    page.get_by_role("button", name="Create and run a preflight").click()
    page.get_by_role("link", name="Line 7").click()
    page.keyboard.type("only_if_failing: no")
    page.get_by_role("button", name="Create and run a preflight").click()
    expect(page.get_by_role("heading", name="Preflight")).to_be_visible()
    expect(page.get_by_text("No agent was started")).to_be_visible()
    assert Loop.objects.get(name="repo-fix").revision.definition.only_if_failing is False


def test_a_note_sent_after_the_login_expired_comes_back_and_a_reload_makes_no_second_token(tower, page):
    item = tower.item(tower.run(FIX))
    page.route("**/*", lambda route: route.abort() if route.request.resource_type == "xhr" else route.continue_())
    page.goto(urljoin(page.url, item.get_absolute_url()))
    page.get_by_label("Note").fill("A long thought")
    page.context.clear_cookies(name="looptower_session")
    page.get_by_role("button", name="Send back with a note").click()
    page.get_by_label("Username").fill("ben")
    page.get_by_label("Password").fill("a long password")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Note")).to_have_value("A long thought")

    page.goto(urljoin(page.url, "/account/"))
    page.get_by_role("button", name="Make a token").click()
    expect(page.get_by_text("Copy this token now")).to_be_visible()
    page.wait_for_load_state()
    page.reload()
    assert Token.objects.count() == 1
