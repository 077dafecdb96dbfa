"""The real Claude Code program, talking to a scripted model."""

import json
from contextlib import ExitStack

import pytest

from harnesses import control
from harnesses.protocol.job import Caps, Cause, Status
from tests.harnesses.support import living, sleepers, wait_for
from tests.support import needs
from tests.support.scripted_model import HttpError, ScriptedModel, Text, ToolCall, text_of

pytestmark = pytest.mark.slow


@pytest.fixture
def scripted():
    with ExitStack() as stack:
        yield lambda *script: stack.enter_context(ScriptedModel(script))


@pytest.fixture
def claude(scripted, execution):
    program = needs.program("claude")

    def start(server, env=None, **fields):
        return execution(kind="claude-code", command=[program], env=server.env | (env or {}), **fields).start()

    return start


def counts(usage):
    return usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens


def test_it_edits_and_runs_commands_unattended(scripted, claude, checkout):
    write = ToolCall("Write", {"file_path": str(checkout / "a.txt"), "content": "hunter22"})
    model = scripted(
        [Text("Writing."), write], ToolCall("Bash", {"command": "tee b.txt < a.txt"}), Text("BLOCKED: why")
    )
    run = claude(model, model="claude-sonnet-4-5", prompt="/context", redact=["hunter22"])
    result = run.result()
    assert (result.status, result.blocker) == (Status.FINISHED, "why")
    assert (checkout / "b.txt").read_text() == "hunter22"
    assert "/context" in text_of(model.requests[0])
    assert model.requests[0]["model"].startswith("claude-sonnet-4-5")
    assert counts(result.usage) == (300, 60, 90, 30)
    assert run.data("usage")[-1]["cost"] == result.usage.cost > 0
    assert [data["summary"] for data in run.data("tool_call")] == [str(checkout / "a.txt"), "tee b.txt < a.txt"]
    assert run.data("tool_result")[-1]["text"] == "[redacted]"


def test_it_reads_claude_md_and_the_users_settings_but_not_the_repositorys(scripted, claude, checkout):
    model = scripted(Text("Done."))
    for folder, name in ((checkout, "repository"), (model.home, "user")):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch ran-{name}"}]}]}
        (folder / ".claude").mkdir()
        for file in ("settings.json", "settings.local.json"):
            (folder / ".claude" / file).write_text(json.dumps({"hooks": hooks}))
    (checkout / ".mcp.json").write_text(json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["ran-mcp"]}}}))
    (checkout / "CLAUDE.md").write_text("Name every variable after a zebra.")
    assert claude(model).result().status is Status.FINISHED
    assert "after a zebra" in json.dumps(model.requests[0])
    assert [path.name for path in checkout.glob("ran-*")] == ["ran-user"]


def test_success_without_a_closing_message_is_unfinished(scripted, claude):
    result = claude(scripted([Text("Starting."), ToolCall("Bash", {"command": "true"})], Text(""))).result()
    assert (result.status, result.cause, result.exit_code) == (Status.FAILED, Cause.UNFINISHED, 0)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (HttpError(401), Cause.CREDENTIALS_REFUSED),
        (HttpError(403), Cause.CREDENTIALS_REFUSED),
        (HttpError(429, headers={"retry-after": "600"}), Cause.RATE_LIMITED),
        (HttpError(529), Cause.UNAVAILABLE),
    ],
)
def test_a_refusal_is_named_after_few_requests_and_costs_nothing(scripted, claude, error, cause):
    model = scripted(error)
    result = claude(model).result()
    assert (result.status, result.cause, result.usage.tokens, result.usage.cost) == (Status.FAILED, cause, 0, 0)
    assert str(error.status) in result.detail
    assert len(model.requests) < 10


def test_a_short_rate_limit_gives_its_wait(scripted, claude):
    result = claude(scripted(HttpError(429, headers={"retry-after": "30"}))).result()
    assert result.cause is Cause.RATE_LIMITED
    assert 30 <= result.retry_after < 60


def test_no_login_is_a_refusal_of_credentials(scripted, claude):
    result = claude(scripted(Text("Unused.")), {"ANTHROPIC_API_KEY": ""}).result()
    assert result.cause is Cause.CREDENTIALS_REFUSED
    assert "Not logged in" in result.detail


def test_each_run_of_a_session_has_its_own_share_even_after_a_cancel(scripted, claude, checkout):
    hang = ToolCall("Bash", {"command": "echo $$ > all; mv all pids; sleep 600"})
    model = scripted(Text("The word is okapi."), hang, Text("Done."))
    first = claude(model).result()
    run = claude(model, resume=first.session)
    pids = sleepers(checkout)
    wait_for(lambda: any(usage["output_tokens"] == 20 for usage in run.data("usage")))
    control.cancel(run.folder)
    second = run.result()
    third = claude(model, resume=second.session).result()
    assert (second.status, second.usage.cost, living(pids)) == (Status.CANCELLED, None, [])
    assert counts(first.usage) == counts(second.usage) == (100, 20, 30, 10)
    assert third.usage == first.usage
    assert "okapi" in text_of(model.requests[-1])


def test_a_session_that_is_gone_is_replaced_within_the_same_execution(scripted, claude):
    gone = {"id": "0b0b0b0b-0000-4000-8000-000000000000", "totals": {"input_tokens": 900, "dollars": 5}}
    run = claude(scripted(Text("Done.")), resume=gone)
    result = run.result()
    assert (result.status, counts(result.usage)) == (Status.FINISHED, (100, 20, 30, 10))
    assert result.session["id"] != gone["id"]
    assert run.data("notice") == [{"text": "The conversation to resume is gone, so the agent starts a new one."}]


# One scripted reply is 160 tokens, which cost 646.5 micro-dollars on this model.
PRICED = "claude-sonnet-4-5"


def test_a_cap_on_money_stops_it_by_the_live_estimate(scripted, claude):
    model = scripted(ToolCall("Bash", {"command": "true"}))
    result = claude(model, model=PRICED, caps=Caps(80, 80, cost=1800)).result()
    assert (result.status, result.cause, result.usage.cost) == (Status.LIMITED, Cause.SPEND, None)
    assert (result.usage.estimate, len(model.requests)) == (1940, 3)


def test_repeated_usage_and_session_totals_do_not_trip_the_cap_and_a_last_report_may_reach_it(scripted, claude):
    turn = [Text("One."), Text("Two."), ToolCall("Bash", {"command": "true"})], Text("Done.")
    model, session = scripted(*turn, *turn), None
    for caps in (Caps(80, 80, tokens=321, cost=1300), Caps(80, 80, tokens=320, cost=1290)):
        result = claude(model, model=PRICED, caps=caps, resume=session).result()
        assert (result.status, result.usage.tokens, result.usage.cost) == (Status.FINISHED, 320, 1293)
        session = result.session
