"""The marks on changed lines that no test ran, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.loops.cycle.verify.test_coverage import CHECK, PROJECT
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

EDIT = """cat >> calc.py <<'END'
def total(cart):
    if cart is None:  # Tests pass a cart.
        log("This is never reached by a test, and the line is long enough to wrap in a narrow window.", 404)
        raise ValueError("never")
    return sum(cart)
END
echo 'x = 1' > other.py"""


def test_a_line_that_no_test_ran_has_a_sign_and_a_legend(tower, page, live_server, look_at):
    goal = tower.run(f"{EDIT}; {FIX}", files=PROJECT, checks=[CHECK])
    page.goto(live_server.url + tower.item(goal).get_absolute_url())
    rows = page.locator("tr[data-not-run]")
    expect(rows.locator("td:nth-child(2)")).to_have_text(["5", "6"])
    assert "No test ran this line." in rows.first.aria_snapshot()
    expect(page.locator(".coverage-legend")).to_contain_text("marks a changed line that no test ran")
    look_at([f"/goals/{goal.id}/changes/"], [(1440, "light"), (390, "dark")])
