"""What holds on all pages."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from receipts import chain, events
from tests.support.tower import FIX

MARKUP = "<img src=x onerror=alert(1)>"


def pages_of(goal):
    item, receipt = goal.escalations.last(), chain.of_goal(goal.id).filter(kind="iteration").last()
    own = [each.get_absolute_url() for each in (goal.loop, goal, item)]
    return ["/", "/loops/", "/goals/", *own, f"/receipts/{receipt.id}/"]


def test_markup_stays_text_and_no_page_has_inline_script_or_style(tower, operator):
    script = f"echo '{MARKUP}' | tee '{MARKUP}'; echo 'BLOCKED: {MARKUP}'"
    goal = tower.run(script, text=f"{MARKUP}\n{MARKUP}", checks=[{"name": "tests", "run": f"echo '{MARKUP}'; false"}])
    tower.answer(goal, "continue", note=f"</textarea>{MARKUP}")
    data = dict.fromkeys(["text", "name", "summary", "input", "model", "stream", "output", "status"], MARKUP)
    for kind in ["message", "output", "tool_call", "tool_result", "started", "notice", "setup", "ended", MARKUP]:
        events.record(goal.iterations.last().id, kind, seconds=1, **data)
    answered = chain.of_goal(goal.id).get(kind="answer")
    for url in [*pages_of(goal), f"/receipts/{answered.id}/", f"/goals/{goal.id}/revise/", f"/goals/{goal.id}/cancel/"]:
        page = operator.get(url).text
        assert "&lt;img src=x" in page and "<img src=x" not in page, url
        assert not re.search(r"<style| style=|<script>|hx-on", page), url


def test_no_page_makes_more_queries_for_more_rows(tower, operator):
    def queries(goal):
        counts = []
        for url in [*pages_of(goal), "/budgets/", "/budgets/?by=harness", "/loops/fix/autonomy/"]:
            with CaptureQueriesContext(connection) as captured:
                assert operator.get(url).status_code == 200
            counts.append(len(captured))
        return counts

    goal = tower.run(f"{FIX}; echo $LOOPTOWER_ITERATION > note$LOOPTOWER_ITERATION")
    before = queries(goal)
    for _ in range(2):
        tower.answer(goal, "send_back", note="Again")
    tower.settle(tower.dispatch(goal.loop))
    tower.run(FIX, name="other", triggers=[{"name": "daily", "every": "1d"}])
    assert queries(goal) == before
