import pytest

from loops.goals import goal_actions
from tests.loops.views.reading import answer, field, words
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.slow


def test_approving_publishes_the_commit_confirms_it_and_opens_the_next_item(tower, operator, approval):
    repo = tower.repo
    following = tower.item(tower.run(FIX, name="other"))
    assert answer(operator, approval, "approve").url == following.get_absolute_url()
    assert "Approved: Make the check pass." in words(operator.get(following.get_absolute_url()))
    tower.settle(approval.goal)
    assert git(repo, "rev-parse", f"looptower/fix/{approval.goal_id}") == approval.artifact.commit
    assert answer(operator, following, "stop").url == "/"


def test_a_note_sent_back_reaches_the_agent(tower, operator, approval):
    answer(operator, approval, "send_back", note="Add a comment.\r\nKeep it short.")
    assert "Add a comment.\nKeep it short." in tower.prompts(tower.settle(approval.goal))[2]


def test_a_late_answer_says_who_decided_and_keeps_its_note(tower, visitor, operator, approval):
    answer(visitor("operator", "ada"), approval, "approve")
    response = answer(operator, approval, "send_back", note="A long thought")
    assert response.status_code == 409
    assert "ada already answered this item: approve." in words(response)
    assert "Your note, which was not sent A long thought" in words(response)
    assert [each["by"] for each in tower.receipts(approval.goal, "answer")] == ["ada"]


def test_a_withdrawn_item_says_so_and_offers_no_answer(operator, approval):
    goal_actions.cancel(approval.goal_id, by="ada")
    response = operator.get(approval.get_absolute_url())
    assert "withdrawn when ada" in words(response) and field(response, "version") is None


def test_the_suggested_limits_let_a_goal_go_on(tower, operator):
    item = tower.item(tower.run("true", FIX, limits={"iterations": 1}))
    suggested = field(operator.get(item.get_absolute_url()), "iterations")
    assert suggested == "2"
    answer(operator, item, "continue", iterations=suggested)
    assert tower.settle(item.goal).state == "awaiting_approval"


def test_approving_a_last_iteration_ignores_the_limits_meant_for_sending_back(tower, operator):
    item = tower.item(tower.run(FIX, limits={"iterations": 1}))
    assert field(operator.get(item.get_absolute_url()), "iterations") == "2"
    answer(operator, item, "approve", iterations="2")
    assert tower.receipts(item.goal, "answer")[0]["limits"] == {}


def test_a_bad_answer_changes_nothing_and_keeps_what_was_typed(tower, operator):
    item = tower.item(tower.run("true", limits={"iterations": 1}))
    for action, fields, status, message in [
        ("continue", {"iterations": "lots"}, 422, "New limit for iterations: "),
        ("continue", {"iterations": "1"}, 409, "Give higher limits"),
        ("continue", {"version": "x"}, 422, "must be a whole number"),
        ("continue", {"version": "9"}, 409, "Look at it again"),
        ("continue", {"note": "n" * 10_001}, 413, "larger than the limit"),
        ("approve", {}, 409, "but not approve"),
        ("", {}, 422, "The action must be one of"),
    ]:
        typed = {"note": "Try harder", "iterations": "3"} | fields
        response = answer(operator, item, action, **typed)
        assert response.status_code == status and message in words(response)
        assert (field(response, "note"), field(response, "iterations")) == (typed["note"], typed["iterations"])
    assert tower.item(item.goal) == item


def test_notes_on_lines_reach_the_agent_and_outlast_a_refusal(tower, operator, approval):
    lines = {"line_path": ['a "b".txt'] * 3, "line_number": ["1", "-1", "2"], "line_text": ["Why?", "Keep this", " "]}
    whole = 'In all:\n\nOn line 1 of "a \\"b\\".txt": Why?\n\nOn removed line 1 of "a \\"b\\".txt": Keep this'
    refusal = answer(operator, approval, "send_back", version=9, note="In all:", **lines)
    assert field(refusal, "note") == "In all:"
    assert 'Note on line 1 of a "b".txt Why? Note on removed line 1 of a "b".txt Keep this' in words(refusal)
    answer(operator, approval, "send_back", note="In all:", **lines)
    assert whole in tower.prompts(tower.settle(approval.goal))[2]


def test_a_files_name_cannot_reverse_the_note_on_it_and_keeps_its_line_feed(tower, operator, approval):
    lines = {"line_path": ["gr\xf6\u202e\xdfe", "a\r\nb"], "line_number": ["1", "1"], "line_text": ["Why?", "And?"]}
    assert "Note on line 1 of gr\xf6U+202E\xdfe" in words(answer(operator, approval, "stop", version=9, **lines))
    answer(operator, approval, "stop", **lines)
    note = tower.receipts(approval.goal, "answer")[0]["note"]
    assert note == 'On line 1 of "gr\xf6\\u202e\xdfe": Why?\n\nOn line 1 of "a\\nb": And?'


def test_sending_back_needs_a_note_on_the_page_and_in_the_api(tower, operator, approval):
    assert "Write a note first" in answer(operator, approval, "send_back", note=" ").text
    blank_line_note = {"line_notes": [{"path": "answer.txt", "line": 1, "text": " "}]}
    for fields in ({}, {"note": None}, {"note": "\n "}, blank_line_note):
        body = {"action": "send_back", "version": approval.version} | fields
        response = tower.api().post(f"/api/inbox/{approval.pk}/answer", body)
        assert response.status_code == 422 and "Write a note first" in response.json()["detail"]
    approval.refresh_from_db()
    assert approval.closed_at is None


def test_the_timeline_counts_a_wait_that_is_still_open(operator, approval):
    assert "Waiting for a person" in operator.get(approval.goal.get_absolute_url()).text
