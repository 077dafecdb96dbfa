"""The digest, the week, search, and a goal's plots and changes. Agents are scripts."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from loops.engine import autonomy
from loops.goals import goal_actions
from loops.models import Publication
from loops.reporting import goal_trend, recurring
from tests.loops.budgets.test_budgets import spends
from tests.loops.views.reading import words
from tests.support.tower import FIX

pytestmark = pytest.mark.portable


def test_the_digest_runs_from_each_users_last_visit_and_keeps_unreviewed_results(tower, visitor, operator):
    loop = tower.loop(f"{spends(0.25)}; {FIX}", triggers=[{"name": "daily", "every": "1d"}])
    autonomy.change(loop, "autonomous", by="ada", reason="A test.")
    tower.settle(tower.dispatch(loop, "Went out alone"))
    goal_actions.cancel(tower.dispatch(loop, "Called off").id, by="ada")
    loop.triggers.get().firings.create(key="a", outcome="skipped", code="missed", reason="missed: asleep.", count=3)

    night = "1 to review Published1 Stopped1 Skipped3 Spent$0.25"
    assert night in words(operator.get("/"))
    shown = words(operator.get("/away/"))
    assert night in shown and shown.index("Went out alone") < shown.index("Called off") < shown.index("asleep")
    assert night in words(operator.get("/away/"))
    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        assert night in words(visitor("viewer").get("/away/"))
        assert "1 to review Published0 Stopped0 Skipped0 Spent$0.00" in words(operator.get("/away/"))
        operator.post("/away/reviewed/", {"publication": [Publication.objects.get().pk, "x", "²", 10**30]})
        assert "Nothing happened" in words(operator.get("/away/"))


def test_the_week_groups_what_several_goals_had(tower, operator):
    loop = tower.loop("echo Done.", limits={"iterations": 1})
    for note in ("Read the answer file first.", "read the ANSWER file, first!\n\nAnd be brief."):
        tower.answer(tower.settle(tower.dispatch(loop)), "stop", note=note)
    shown = words(operator.get("/week/"))
    assert "2 goals The check tests fails in the same way" in shown
    assert shown.index("2 goals read the ANSWER file") < shown.index("1 goal And be brief.")
    assert "No two goals failed in the same way" in words(operator.get("/week/?ago=1"))


def test_a_test_is_a_repeated_failure_only_across_goals():
    def failing(*tests):
        return [{"name": "unit", "status": "failed", "tests": {"new": [{"id": each, "message": ""} for each in tests]}}]

    [found] = recurring.failures(
        [("1", "x", failing("a", "b"), []), ("1", "x", failing("a", "b"), []), ("2", "x", failing("b"), [])]
    )
    assert (found.text, found.goals, found.times) == ("`b` fails in the check `unit`", {"1": "x", "2": "x"}, 3)


def test_each_iteration_has_its_own_changes_and_its_bar(tower, operator):
    goal = tower.run(f"{spends(0.5)}; echo 40 > answer.txt; echo x > first.txt", "true", f"{spends(0.25)}; {FIX}")

    def lines(query):
        page = operator.get(f"/goals/{goal.id}/changes/{query}").text
        return [kind[0] + text for kind, text in re.findall(r'class="(added|removed)".*<td>(\w+)</td></tr>', page)]

    assert [lines(f"?iteration={number}") for number in (1, 2, 3)] == [["r41", "a40", "ax"], [], ["r40", "a42"]]
    assert lines("") == ["r41", "a42", "ax"]
    last = goal.iterations.last()
    assert b"-40\n+42" in operator.get(f"/artifacts/{last.artifact_id}/patch/?delta={last.id}").content
    drawn = goal_trend.build_plots(goal)
    assert [bar.value for bar in drawn.failing] == [1, 1, 0]
    assert [(bar.value, bar.height) for bar in drawn.cost] == [(0.5, 100), (None, 0), (0.25, 50)]


def test_search_takes_words_ids_and_commits(tower, operator, approval):
    other = tower.dispatch(tower.loop(FIX, name="other"), "First line\nMend the 100% «Größe» parser")
    api = tower.api("viewer")

    def found(**query):
        on_page = re.findall(r'id="goal-(\w+)"', operator.get("/goals/", query).text)
        assert on_page == [each["id"] for each in api.get("/api/goals", query).json()["items"]]
        return on_page

    assert found(q="PARSER  «Größe»") == found(q="%") == found(loop="other") == found(q=other.id[:8]) == [other.id]
    assert found(q=approval.artifact.commit[:8]) == [approval.goal_id]
    assert found(q="parser", loop="fix") == found(q="parser_") == []
    assert operator.get("/goals/", {"q": "x" * 201}).status_code == 422

    tower.answer(approval.goal, "stop", note='Too "groß"')
    for query, count in [({}, 3), ({"decision": "complete"}, 1), ({"q": '"groß"'}, 1), ({"q": "all DONE"}, 1)]:
        assert len(api.get("/api/receipts", query | {"loop": "fix"}).json()["items"]) == count
        assert operator.get("/receipts/", query | {"loop": "fix"}).text.count("data-row") == count


def test_the_harnesses_page_shows_holds_and_missing_workers(tower, operator):
    tower.harness(FIX, held_until=timezone.now() + timedelta(hours=2), capacity=3)
    shown = words(operator.get("/harnesses/"))
    assert "It runs again in 2h" in shown and "0 of 3 in use" in shown
    assert "Not running Verify worker" in shown and "Alive Execute worker" in shown
