"""The cycle with the real Claude Code program, talking to a scripted model."""

import json
from contextlib import ExitStack

import pytest

from harnesses.models import Harness
from tests.support import needs
from tests.support.scripted_model import USAGE, ScriptedModel, Text, ToolCall, text_of
from tests.support.tower import FILES

pytestmark = pytest.mark.slow

FAILED, VERIFIED = ("continue", "checks_failed"), ("complete", "verified")
FIX = ToolCall("Bash", {"command": "echo 42 > answer.txt"})
REPLY_TOKENS = sum(USAGE.values())


@pytest.fixture
def claude(tower):
    """Adds the harness `claude`, whose model gives these replies, and returns that model."""
    program = needs.program("claude")
    with ExitStack() as stack:

        def add(*script):
            model = stack.enter_context(ScriptedModel(script))
            Harness.objects.create(name="claude", kind="claude-code", command=[program], env=model.env)
            return model

        yield add


def test_half_an_edit_with_no_closing_message_goes_on_although_the_checks_pass(tower, claude):
    half, rest = (ToolCall("Bash", {"command": f"echo {word} >> notes.txt"}) for word in ("half", "rest"))
    # The program may ask again after an empty reply, so the model is silent until the brief arrives.
    second_turn = iter([rest, Text("Both halves are written.")])
    claude(half, lambda request: next(second_turn) if "Repair brief" in text_of(request) else Text(""))
    goal = tower.run(harness="claude", files=FILES | {"answer.txt": "42\n"})
    assert tower.decisions(goal) == [("continue", "unfinished"), VERIFIED]
    first = tower.receipts(goal)[0]
    assert [check["status"] for check in first["checks"]] == ["passed"]
    assert first["artifact"]["commit"] != first["base"]
    assert b"+half\n+rest\n" in goal.artifact.patch


@pytest.mark.parametrize("context", ["resume", "fresh"])
def test_only_resume_continues_the_conversation_and_each_receipt_has_its_own_usage(tower, claude, context):
    # Too long for a brief to quote, so its last word can come back only in the conversation.
    model = claude(Text("I looked around. " * 50 + "okapi"), Text("Still looking."), FIX, Text("Fixed it."))
    goal = tower.run(harness="claude", context=context)
    assert tower.decisions(goal) == [FAILED, FAILED, VERIFIED]
    assert ["okapi" in text_of(request) for request in model.requests[1:]] == [context == "resume"] * 3
    assert "wrong: 41" in text_of(model.requests[1])

    usages = [receipt["usage"] for receipt in tower.receipts(goal)]
    assert [usage["tokens"] for usage in usages] == [REPLY_TOKENS, REPLY_TOKENS, 2 * REPLY_TOKENS]
    assert {usage["cost_source"] for usage in usages} == {"reported"}
    costs = [float(usage["cost"]) for usage in usages]
    assert costs[0] > 0
    assert costs == pytest.approx([costs[0], costs[0], 2 * costs[0]], abs=2e-6)


def test_the_repositorys_claude_md_reaches_the_model(tower, claude):
    model = claude(FIX, Text("Fixed it."))
    goal = tower.run(harness="claude", files=FILES | {"CLAUDE.md": "Name every variable after a zebra.\n"})
    assert tower.decisions(goal) == [VERIFIED]
    assert "after a zebra" in json.dumps(model.requests[0])
    assert "zebra" not in tower.prompts(goal)[0]
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
