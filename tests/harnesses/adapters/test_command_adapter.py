import json

import pytest

from harnesses.adapters.command import CommandAdapter
from harnesses.protocol.job import Caps, Cause, Job, Status, Usage
from harnesses.text.output import Line


def fed(*lines):
    adapter = CommandAdapter(Job("1", "command", ["agent"], ".", "", Caps(1, 1)))
    return adapter, [event for line in lines for event in adapter.parse(line)]


def usage(**fields):
    return Line("stdout", json.dumps({"looptower": "usage", **fields}))


def test_usage_lines_add_up():
    adapter, events = fed(usage(input_tokens=10, cost=0.1), usage(input_tokens=5, output_tokens=2, cost=0.2))
    assert (adapter.usage, events) == (Usage(15, 2, cost=300_000), [])


@pytest.mark.parametrize("unpriced", [{}, {"cost": 0}, {"cost": None}])
def test_tokens_without_a_price_make_the_whole_cost_unknown(unpriced):
    priced = usage(input_tokens=1, cost=1)
    assert fed(priced, usage(input_tokens=5, **unpriced), priced)[0].usage == Usage(
        7, cost=None, reported_part=2_000_000
    )


@pytest.mark.parametrize(
    "line",
    [
        *(usage(input_tokens=value) for value in (-1, 1.5, "5", True, None, 10**400, float("nan"))),
        *(usage(input_tokens=1, cost=value) for value in (-1, "1", 1e30, float("inf"), float("nan"))),
        usage(),
        usage(input_tokens=1)._replace(stream="stderr"),
        Line("stderr", '{"looptower": "credentials_refused"}'),
        Line("stdout", '{"looptower": "rate_limited", "retry_after": -5}'),
        Line("stdout", 'It printed {"looptower": "rate_limited"}'),
        Line("stdout", '{"looptower": ["usage"]}'),
        Line("stdout", '{"a":' * 5000),
    ],
)
def test_a_line_that_is_no_sound_signal_stays_text(line):
    adapter, events = fed(line)
    assert events == [("output", {"stream": line.stream, "text": line.text})]
    assert (adapter.usage, adapter.conclude(0).status) == (None, Status.FINISHED)


@pytest.mark.parametrize("exit_code", [0, 1])
@pytest.mark.parametrize(("cause", "wait"), [(Cause.RATE_LIMITED, 60), (Cause.CREDENTIALS_REFUSED, None)])
def test_a_refusal_fails_the_run_whatever_the_exit_code(cause, wait, exit_code):
    result = fed(Line("stdout", json.dumps({"looptower": cause, "retry_after": wait})))[0].conclude(exit_code)
    assert (result.status, result.cause, result.retry_after) == (Status.FAILED, cause, wait)


@pytest.mark.parametrize(
    ("script", "exit_code", "blocker"),
    [
        (r"printf 'Tried.\r\nBLOCKED: no key\r\n\r\n'; echo noise >&2", 0, "no key"),
        ("""echo 'BLOCKED: no key'; echo '{"looptower": "usage", "cost": 1}'; exit 3""", 3, "no key"),
        ("echo BLOCKED:", 0, "The agent gave no reason."),
        ("echo 'BLOCKED: no key'; echo Found one.", 0, ""),
        ("echo 'It said BLOCKED: no key'", 0, ""),
        ("echo 'BLOCKED: no key' >&2", 0, ""),
        ("echo 'BLOCKED: no key'; kill -ABRT $$", -6, ""),
    ],
)
def test_only_the_last_line_of_an_agent_that_ended_by_itself_reports_a_blocker(execution, script, exit_code, blocker):
    result = execution(script).start().result()
    assert (result.exit_code, result.blocker) == (exit_code, blocker)
    assert result.cause is (Cause.EXIT if exit_code else Cause.NONE)
