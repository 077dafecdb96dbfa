"""The Claude Code adapter on event lines written for these tests. The program itself is not needed."""

import json
import time

import pytest

from harnesses.adapters.claude.adapter import ClaudeCodeAdapter
from harnesses.protocol.job import Caps, Cause, Job, Status, Usage
from harnesses.text.output import Line

INIT = {"type": "system", "subtype": "init", "session_id": "abc-123", "model": "m"}
CALL = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}


def assistant(block, message_id="m1", **fields):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": message_id, "content": [block], "usage": {"input_tokens": 100, "output_tokens": 1}}
    return {"type": "assistant", "message": message, **fields}


def tool_result(content):
    return {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t1", "content": content}]}}


def result(**fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", **fields}


def totals(calls):
    by_model = {"m": {"inputTokens": 100 * calls, "outputTokens": 20 * calls}}
    return result(total_cost_usd=0.1 * calls, modelUsage=by_model)


def retry(status, attempt, pause=500):
    fields = {"error_status": status, "attempt": attempt, "retry_delay_ms": pause}
    return {"type": "system", "subtype": "api_retry", **fields}


def fed(*events, resume=None):
    adapter = ClaudeCodeAdapter(Job("1", "claude-code", [], ".", "", Caps(1, 1), resume=resume))
    adapter.recorded = [each for event in (INIT, *events) for each in adapter.parse(Line("stdout", json.dumps(event)))]
    return adapter


def test_events_are_normalised():
    content = [{"type": "text", "text": "a.png"}, {"type": "image", "source": {}}]
    assert fed(assistant(CALL), tool_result(content), assistant("Done."), {"type": "new"}, result()).recorded == [
        ("started", {"model": "m"}),
        ("tool_call", {"id": "t1", "name": "Bash", "summary": "ls", "input": {"command": "ls"}, "command": "ls"}),
        ("tool_result", {"id": "t1", "text": "a.png\n[image]", "is_error": False}),
        ("message", {"text": "Done."}),
    ]


@pytest.mark.parametrize("event", [{"type": "assistant"}, {"type": "assistant", "message": 3}, tool_result([1]), [1]])
def test_an_event_of_an_unknown_shape_stays_text(event):
    assert fed(event).recorded[1:] == [("output", {"stream": "stdout", "text": json.dumps(event)})]


@pytest.mark.parametrize(
    ("events", "exit_code", "cause"),
    [
        ([assistant("Done."), result(permission_denials=[{}])], 0, Cause.NONE),
        ([assistant(CALL), tool_result("429 usage limit"), assistant("API Error: 401"), result()], 0, Cause.NONE),
        ([assistant("Starting."), assistant(CALL), tool_result("ok"), result(result="Starting.")], 0, Cause.UNFINISHED),
        ([assistant(CALL), assistant("Sub.", parent_tool_use_id="t1"), result(result="")], 0, Cause.UNFINISHED),
        ([result(subtype="error_during_execution", is_error=True)], 0, Cause.UNFINISHED),
        ([assistant("Done.")], 0, Cause.UNFINISHED),
        ([assistant(CALL)], 143, Cause.EXIT),
        ([result(subtype="error_max_turns", is_error=True)], 1, Cause.EXIT),
        ([result(subtype="error_max_budget_usd", is_error=True)], 1, Cause.EXIT),
        ([retry(529, 1), result(is_error=True, api_error_status=400, result="429")], 1, Cause.EXIT),
        ([result(is_error=True, api_error_status=401)], 1, Cause.CREDENTIALS_REFUSED),
        ([result(is_error=True, api_error="no_credential")], 1, Cause.CREDENTIALS_REFUSED),
        ([assistant("No credit", error="billing_error"), result(is_error=True)], 1, Cause.CREDENTIALS_REFUSED),
        ([result(is_error=True, api_error_status=429)], 1, Cause.RATE_LIMITED),
        ([result(is_error=True, api_error_status=529)], 1, Cause.UNAVAILABLE),
        ([result(is_error=True, api_error="connection_failed")], 1, Cause.UNAVAILABLE),
    ],
)
def test_the_cause_comes_from_the_programs_own_signals(events, exit_code, cause):
    ending = fed(*events).conclude(exit_code)
    assert (ending.status, ending.cause) == (Status.FAILED if cause else Status.FINISHED, cause)


@pytest.mark.parametrize(("status", "wait"), [("rejected", pytest.approx(3600, abs=240)), ("allowed", None)])
def test_a_usage_limit_gives_the_time_until_its_reset(status, wait):
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": time.time() + 3600}}
    assert fed(limit, result(is_error=True, api_error_status=429)).conclude(1).retry_after == wait


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([retry(401, 1)], None),
        ([assistant(CALL), retry(401, 2)], Cause.CREDENTIALS_REFUSED),
        ([retry(529, 2)], None),
        ([retry(None, 3)], Cause.UNAVAILABLE),
        ([retry(429, 1, pause=30_000)], Cause.RATE_LIMITED),
        ([assistant(CALL), retry(529, 9, pause=30_000)], None),
    ],
)
def test_retries_are_sat_out_only_where_they_can_save_work(events, cause):
    fatal_result = fed(*events).fatal_result
    assert (fatal_result and fatal_result.cause) == cause


def test_a_message_counts_once_however_many_events_repeat_it():
    closing = {"type": "message_delta", "usage": {"output_tokens": 20}}
    partial = {"type": "stream_event", "api_message_id": "m1", "event": closing}
    adapter = fed(assistant("a"), assistant("b"), partial, assistant(CALL), assistant("c", "m2"))
    assert adapter.usage == Usage(200, 21, cost=None, model="m")


def test_a_resumed_run_has_only_its_share_of_the_sessions_totals():
    first = fed(assistant("a"), totals(1))
    second = fed(assistant("b"), totals(3), resume=first.session)
    assert (first.usage, second.usage) == (Usage(100, 20, cost=100_000, model="m"), Usage(200, 40, 0, 0, 200_000, "m"))


def test_totals_that_include_a_killed_runs_cost_are_not_charged_to_the_next():
    killed = fed(assistant("a"))
    second = fed(assistant("b"), totals(2), resume=killed.session)
    third = fed(assistant("c"), totals(3), resume=second.session)
    assert [(run.usage.input_tokens, run.usage.cost) for run in (second, third)] == [(100, None), (100, 100_000)]


def test_no_cost_beside_real_tokens_is_unknown():
    assert fed(assistant("a"), totals(1) | {"total_cost_usd": 0}).usage.cost is None
