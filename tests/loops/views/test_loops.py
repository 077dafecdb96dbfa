from django.urls import reverse

from tests.loops.views.reading import HTMX, field, next_request, words
from tests.support.tower import FIX

DISPATCH = "/loops/fix/dispatch/"


def test_a_loop_that_needs_a_person_comes_first(tower, operator, approval):
    tower.loop(FIX, name="a-quiet-one")
    shown = words(operator.get("/loops/"))
    assert shown.index("1 in the inbox fix") < shown.index("Idle a-quiet-one")
    assert "~$4.00 of $50" in shown and "$0.00 of $50" in shown.partition("a-quiet-one")[2]


def test_only_an_admin_is_offered_editing(tower, visitor, operator):
    edit = reverse("loop-edit", args=[tower.loop(FIX).name])
    assert edit in visitor("admin").get("/loops/fix/").text
    assert edit not in operator.get("/loops/fix/").text


def test_one_form_sent_twice_starts_one_goal_and_a_new_form_another(tower, operator):
    loop = tower.loop(FIX)
    for count in (1, 2):
        form = {"key": field(operator.get("/loops/fix/"), "key"), "goal": " \r\n", "base": " main "}
        assert operator.post(DISPATCH, form).url == operator.post(DISPATCH, form).url
        assert [goal.text for goal in loop.goals.all()] == ["Make the check pass."] * count


def test_a_bad_base_starts_nothing_and_keeps_the_goal(tower, operator):
    loop = tower.loop(FIX)
    response = operator.post(DISPATCH, {"goal": "My words", "base": "no-such-branch"})
    assert 400 <= response.status_code < 500 and "no-such-branch" in words(response)
    assert field(response, "goal") == "My words" and not loop.goals.exists()
    assert operator.get(next_request(response, "/loops/"), headers=HTMX).status_code == 200


def test_uncommitted_changes_are_warned_of_before_and_after_a_dispatch(tower, operator):
    tower.loop(FIX)
    (tower.repo / "answer.txt").write_text("draft")
    assert "has uncommitted changes" in words(operator.get("/loops/fix/"))
    assert "has uncommitted changes" in words(operator.post(DISPATCH, follow=True))
