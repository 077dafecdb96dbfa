import re

from django.utils import timezone

from receipts import events
from tests.loops.views.reading import HTMX, next_request, words
from tests.support.tower import FIX


def test_a_page_opened_before_the_run_gets_each_event_and_heading_once(tower, operator):
    goal = tower.dispatch(tower.loop("echo All done.", FIX))
    parts = [operator.get(goal.get_absolute_url())]

    def poll():
        response = operator.get(next_request(parts[-1], "transcript"), headers=HTMX)
        if response.status_code == 200:
            parts.append(response)
        return response.status_code == 204

    assert poll()
    tower.until(lambda: poll() and goal.escalations.exists())
    tower.until(poll)
    received = "".join(part.text for part in parts)
    stored = [f"{each.sequence}-{event.position}" for each in goal.iterations.all() for event in events.after(each.id)]
    assert re.findall(r'id="event-([\d-]+)"', received) == stored
    assert received.count("Exact prompt") == 2


def test_a_long_transcript_opens_at_its_end_and_can_be_read_in_parts(operator, approval):
    lines = [("output", timezone.now(), {"stream": "stdout", "text": f"line {n}."}) for n in range(500)]
    events.append(approval.iteration_id, lines)
    latest = words(operator.get(approval.goal.get_absolute_url()))
    assert "line 499." in latest and "line 299." not in latest and "earlier events not shown" in latest
    parts = [operator.get(approval.goal.get_absolute_url(), {"iteration": 2})]
    while url := next_request(parts[-1], "/transcript/"):
        parts.append(operator.get(url, headers=HTMX))
    assert len(parts) == 3
    assert re.findall(r"line (\d+)\.", "".join(part.text for part in parts)) == [str(n) for n in range(500)]


def test_every_kind_of_event_is_readable_even_an_unknown_one(operator, approval):
    for kind, data, expected in [
        ("message", {"text": "Let me look", "truncated": True}, "Let me look Shortened when it was recorded."),
        ("tool_call", {"id": "1", "name": "Bash", "summary": "ls", "input": {"command": "ls"}}, '"command": "ls"'),
        ("tool_result", {"id": "1", "text": "No such file", "is_error": True}, "FailedNo such file"),
        ("usage", {"input_tokens": 1200, "output_tokens": 30, "cost": 250_000}, "1,200 tokens in, 30 out, $0.25"),
        ("truncated", {"text": "The rest is not recorded."}, "The rest is not recorded."),
        ("setup", {"where": "base", "status": "failed", "seconds": 2, "output": "No network"}, "No network"),
        ("weather", {"sky": "clear"}, 'weather{ "sky": "clear" }'),
    ]:
        events.record(approval.iteration_id, kind, **data)
        assert expected in words(operator.get(approval.goal.get_absolute_url()))


def test_the_exact_prompt_is_served_as_plain_text(tower, operator, approval):
    response = operator.get(f"/iterations/{approval.iteration_id}/prompt/")
    assert response.text == tower.prompts(approval.goal)[1]
    assert response["Content-Type"] == "text/plain; charset=utf-8"


def test_a_bad_cursor_is_refused(tower, operator):
    goal = tower.dispatch(tower.loop(FIX))
    for query in ["", "iteration=x", "iteration=1&after=-1", f"iteration={10**30}"]:
        assert operator.get(f"/goals/{goal.id}/transcript/?{query}").status_code == 422


def test_a_stopped_goal_is_followed_only_while_the_stop_can_be_overruled(tower, operator):
    goal = tower.run("echo All done.", limits={"repeats": 2})
    assert goal.state == "stopped"
    assert next_request(operator.get(goal.get_absolute_url()), "/transcript/")
    tower.answer(goal, "stop")
    assert next_request(operator.get(goal.get_absolute_url()), "/transcript/") is None
