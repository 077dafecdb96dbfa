"""What holds on all pages."""

import re
from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from loops.engine import autonomy
from loops.goals import goal_actions
from looptower.accounts import tokens
from receipts import chain, events
from tests.loops.views.reading import HTMX, next_request
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]

MARKUP = "<img src=x onerror=alert(1)>"


def pages_of(goal):
    item, receipt = goal.escalations.last(), chain.of_goal(goal.id).filter(kind="iteration").last()
    own = [each.get_absolute_url() for each in (goal.loop, goal, item)]
    return ["/", "/loops/", "/goals/", *own, f"/receipts/{receipt.id}/", "/receipts/", f"/goals/{goal.id}/changes/"]


def test_markup_stays_text_and_no_page_has_inline_script_or_style(tower, visitor):
    script = f"echo '{MARKUP}' | tee '{MARKUP}'; echo 'BLOCKED: {MARKUP}'"
    goal = tower.run(script, text=f"{MARKUP}\n{MARKUP}", checks=[{"name": "tests", "run": f"echo '{MARKUP}'; false"}])
    tower.answer(goal, "continue", note=f"</textarea>{MARKUP}")
    data = dict.fromkeys(["text", "name", "summary", "input", "model", "stream", "output", "status"], MARKUP)
    for kind in ["message", "output", "tool_call", "tool_result", "started", "notice", "setup", "ended", MARKUP]:
        events.record(goal.iterations.last().id, kind, seconds=1, **data)
    answered = chain.of_goal(goal.id).get(kind="answer")
    others = [
        f"/goals/{goal.id}/cancel/",
        "/week/",
        "/loops/fix/revisions/",
        "/loops/fix/edit/",
        "/changes/",
        "/people/",
    ]
    others += ["/account/", f"/goals/?q={quote(MARKUP)}", f"/new-loop/?example=fix-tests&name={quote(MARKUP)}"]
    autonomy.change(goal.loop, "scheduled", by="ada", reason=MARKUP)
    tokens.create("admin", label=MARKUP)
    operator = visitor("admin")
    for url in [*pages_of(goal), f"/receipts/{answered.id}/", f"/goals/{goal.id}/revise/", *others]:
        page = operator.get(url).text
        assert "&lt;img src=x" in page and "<img src=x" not in page, url
        assert not re.search(r"<style| style=|<script>|hx-on", page), url


def test_no_page_makes_more_queries_for_more_rows(tower, visitor):
    admin, api = visitor("admin"), tower.api()
    urls = ["/budgets/", "/budgets/?by=harness", "/loops/fix/autonomy/", "/loops/fix/revisions/", "/away/", "/week/"]
    urls += ["/harnesses/", "/people/", "/account/", "/changes/", "/goals/?q=check", "/loops/fix/rails/"]
    lists = ["goals", "inbox", "loops", "receipts", "users", "tokens", "changes", "workers"]

    def queries(goal):
        counts = []
        for client, url in [*((admin, url) for url in pages_of(goal) + urls), *((api, f"/api/{x}") for x in lists)]:
            client.get(url)
            with CaptureQueriesContext(connection) as captured:
                assert client.get(url).status_code == 200
            counts.append(len(captured))
        return counts

    def fill(name):
        loop = tower.loop(FIX, name=name, triggers=[{"name": "daily", "every": "1d"}])
        loop.triggers.get().firings.create(key="a", outcome="skipped", code="paused", reason="paused.")
        tower.answer(tower.settle(tower.dispatch(loop)), "approve")
        goal_actions.cancel(tower.dispatch(loop).id, by=name)
        tower.api("viewer")
        tower.user("operator", name)

    goal = tower.run(f"{FIX}; echo $LOOPTOWER_ITERATION > note$LOOPTOWER_ITERATION")
    tower.answer(goal, "send_back", note="Again")
    fill("one")
    before = queries(goal)
    tower.answer(goal, "send_back", note="Again")
    tower.settle(tower.dispatch(goal.loop))
    fill("two")
    assert queries(goal) == before


def test_a_huge_diff_and_transcript_open_in_part(tower, operator):
    goal = tower.run(f"{FIX}; seq 50000 > numbers.txt")
    lines = [("output", timezone.now(), {"stream": "stdout", "text": f"line {n}."}) for n in range(100_000)]
    events.append(goal.iterations.get().id, lines)
    pages = [operator.get(each.get_absolute_url()) for each in (goal, tower.item(goal))]
    assert max(len(page.content) for page in pages) < 100_000
    assert "line 99999." in pages[0].text and "+50,000" in pages[1].text
    first = operator.get(next_request(pages[1], "/files/"), headers=HTMX)
    second = operator.get(next_request(first, "/files/"), headers=HTMX)
    assert re.findall(r"<td>(\d+)</td></tr>", first.text + second.text) == [str(n) for n in range(1, 4000)]
