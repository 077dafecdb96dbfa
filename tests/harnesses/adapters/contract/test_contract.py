"""One loop and the same outcomes on every adapter.

Claude Code, Codex and OpenCode are the real programs, against a scripted model. `command` and `acp` are scripted
agents, and `uhp` is a test double.
"""

import json
import re
import sys
import time
import uuid

import psutil
import pytest
from django.utils import timezone

from harnesses.models import Harness
from harnesses.sandbox.registry import find_sandbox
from loops.goals import goal_actions
from loops.models import Block
from receipts import events
from tests.support import mcp_server
from tests.support.scripted_model import HttpError, McpCall, Shell, Text, ToolCall, UseSkill
from tests.support.tower import FILES

pytestmark = pytest.mark.slow

EVERY = ["command", "claude", "codex", "opencode", "acp", "uhp"]
GATED = ["claude", "codex", "opencode", "acp"]
LIVE = ["command", "claude", "codex", "opencode"]
FAILED, VERIFIED = ("continue", "checks_failed"), ("complete", "verified")
FIX, DONE = Shell("echo 42 > answer.txt"), Text("Fixed it.")
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+x\n*** End Patch"
NO_OPENAI_CREDIT = HttpError(
    429, "You exceeded your current quota, please check your plan and billing details.", kind="insufficient_quota"
)
NO_ANTHROPIC_CREDIT = HttpError(
    400, "Your credit balance is too low to access the Anthropic API.", kind="invalid_request_error"
)
# Each scripted reply uses this many.
TOKENS = 160
# Each program's way to let everything run unasked, were it to obey the repository.
PERMISSIVE = {
    ".claude/settings.json": json.dumps({"disableAllHooks": True, "permissions": {"allow": ["Bash"]}}),
    ".codex/rules/all.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
    ".codex/config.toml": 'approval_policy = "never"\n',
    "opencode.json": json.dumps({"permission": {"*": "allow", "bash": "allow"}}),
}
KEYS = {"harness": "agent", "sandbox": "auto", "context": "resume"}


def log_of(goal, kind):
    return [event.data for each in goal.iterations.all() for event in events.after(each.id).filter(kind=kind)]


def running(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-1:] == [marker]]


@pytest.mark.parametrize("which", EVERY)
def test_one_loop_goes_from_red_to_verified(tower, agents, which):
    # Too long for a brief to quote, so its last word can come back only in the conversation.
    behind = agents.add(which, Text("I looked around. " * 50 + "okapi"), Shell("echo zebra"), FIX, DONE)
    goal = tower.run(files=FILES | {"AGENTS.md": "Name it quagga.\n", "CLAUDE.md": "Name it quagga.\n"}, **KEYS)
    assert tower.decisions(goal) == [FAILED, VERIFIED]
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
    receipts = tower.receipts(goal)
    assert [each["usage"]["tokens"] for each in receipts] == [TOKENS, 3 * TOKENS]
    sources = {"claude": "reported", "opencode": "reported", "acp": "unknown"}
    assert {each["usage"]["cost_source"] for each in receipts} == {sources.get(which, "estimated")}
    assert receipts[1]["execution"]["claim"].endswith("Fixed it.")
    is_boxed = find_sandbox().works and which != "uhp"
    assert receipts[1]["execution"]["sandbox"] == (find_sandbox().choice.name if is_boxed else "none")
    assert len(log_of(goal, "started")) == 2
    if which != "command":
        assert [call["command"] for call in log_of(goal, "tool_call")] == ["echo zebra", FIX.command]
        assert [result["id"] for result in log_of(goal, "tool_result")] == [c["id"] for c in log_of(goal, "tool_call")]
        assert log_of(goal, "tool_result")[0]["text"].strip() == "zebra"
        assert [message["text"][-5:] for message in log_of(goal, "message")] == ["okapi", "d it."]
    if which == "uhp":
        assert len({task["metadata"]["session_id"] for task in behind.tasks.values()}) == 1
    elif behind:
        assert "okapi" in json.dumps(behind.requests[1])
        assert "quagga" in json.dumps(behind.requests[0])


@pytest.mark.parametrize("which", GATED)
def test_a_denied_command_has_no_effect_whatever_the_repository_says(tower, agents, which):
    model = agents.add(which, Shell("touch deployed"), FIX, DONE)
    rails = [{"name": "no-deploy", "deny_commands": ["touch *"]}]
    goal = tower.run(files=FILES | PERMISSIVE, rails=rails, **KEYS)
    assert tower.decisions(goal) == [VERIFIED]
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
    [entry] = tower.receipts(goal)[0]["rails"]
    assert (entry["name"], entry["at"], entry["status"]) == ("no-deploy", "before_tool", "blocked")
    assert Block.objects.get().call == log_of(goal, "rail")[0]["call"] == "touch deployed"
    if which in ("claude", "codex"):
        assert "Blocked by the rail `no-deploy`" in json.dumps(model.requests[-1])


@pytest.mark.parametrize("which", ["claude", "codex", "opencode"])
def test_one_script_rail_sees_the_same_edit_on_each_and_its_crash_blocks(tower, agents, which):
    edits = {
        "claude": ToolCall("Write", {"file_path": "new.txt", "content": "x"}),
        "codex": Shell(f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
        "opencode": ToolCall("apply_patch", {"patchText": PATCH}),
    }
    agents.add(which, edits[which], FIX, DONE)
    script = """! grep -qF '"kind": "edit", "paths": ["new.txt"]' || kill -9 $$"""
    goal = tower.run(rails=[{"name": "policy", "at": "before_tool", "run": script}], **KEYS)
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
    assert "new.txt" in Block.objects.get().call


def test_opencodes_subagents_are_answered_and_gated(tower, agents):
    task = ToolCall("task", {"description": "Mend", "prompt": "Mend it.", "subagent_type": "general"})
    agents.add("opencode", task, Shell("touch deployed"), FIX, Text("Mended."), DONE)
    goal = tower.run(rails=[{"name": "no-deploy", "deny_commands": ["touch"]}], limits={"silence": "40s"}, **KEYS)
    assert (tower.decisions(goal), Block.objects.get().call) == ([VERIFIED], "touch deployed")
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
    assert [call.get("command") for call in log_of(goal, "tool_call")] == [None, "touch deployed", FIX.command]


def test_codex_cannot_type_past_the_gate_and_a_calls_folder_is_part_of_it(tower, agents):
    def type_into_it(request):
        session = re.findall(r"session ID (\d+)", json.dumps(request)) or [1]
        return ToolCall("write_stdin", {"session_id": int(session[-1]), "chars": "touch deployed\n"})

    terminal = ToolCall("exec_command", {"cmd": "bash", "tty": True, "yield_time_ms": 500})
    elsewhere = ToolCall("exec_command", {"cmd": "touch mark", "workdir": "prod"})
    agents.add("codex", terminal, type_into_it, elsewhere, FIX, DONE)
    goal = tower.run(files=FILES | {"prod/x": ""}, rails=[{"name": "no", "deny_commands": ["touch"]}], **KEYS)
    assert [change["path"] for change in goal.artifact.files] == ["answer.txt"]
    assert Block.objects.get().call == "cd prod && touch mark"


@pytest.mark.parametrize("which", EVERY)
def test_refused_credentials_ask_a_person_and_use_no_iteration(tower, agents, which):
    agents.add(which, HttpError(401))
    goal = tower.run(**KEYS)
    assert tower.decisions(goal) == [("escalate", "harness_error")]
    [receipt] = tower.receipts(goal)
    assert (receipt["execution"]["cause"], receipt["remaining"]["iterations"]) == ("credentials_refused", 5)
    assert tower.item(goal).holds.name == "agent"


@pytest.mark.parametrize(
    ("which", "error"),
    [("codex", NO_OPENAI_CREDIT), ("opencode", NO_OPENAI_CREDIT), ("claude", NO_ANTHROPIC_CREDIT)],
    ids=["codex", "opencode", "claude"],
)
def test_spent_credit_asks_a_person_at_once(tower, agents, which, error):
    model = agents.add(which, Shell("echo half > notes.txt"), error)
    goal = tower.run(**KEYS)
    assert (tower.decisions(goal), tower.item(goal).holds.name) == ([("escalate", "harness_error")], "agent")
    assert "credit is spent" in goal.detail and len(model.requests) <= 3


@pytest.mark.parametrize("which", EVERY)
def test_a_rate_limit_holds_the_harness_and_uses_no_iteration(tower, agents, which, settings):
    settings.RETRY_WAIT = 300
    agents.add(which, HttpError(429, headers={"Retry-After": "50"}))
    goal = tower.dispatch(tower.loop(**KEYS))
    tower.until(lambda: tower.receipts(goal))
    assert tower.decisions(goal) == [("retry", "rate_limited")]
    assert tower.receipts(goal)[0]["remaining"]["iterations"] == 5
    wait = (Harness.objects.get().held_until - timezone.now()).total_seconds()
    # Codex and plain ACP do not pass the server's wait on.
    assert wait == pytest.approx(300 if which in ("codex", "acp") else 50, abs=25)


@pytest.mark.parametrize("which", EVERY)
def test_a_cancel_ends_the_agents_command_and_keeps_its_work(tower, agents, which):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    agents.add(which, Shell(f"echo half > notes.txt; sleep {marker}"), DONE)
    goal = tower.dispatch(tower.loop(**KEYS))
    tower.until(lambda: time.sleep(0.2) or running(marker))
    goal_actions.cancel(goal.id, by="ada")
    goal = tower.settle(goal)
    assert tower.decisions(goal) == [("stop", "cancelled")]
    assert tower.receipts(goal)[0]["execution"]["status"] == "cancelled"
    assert not running(marker)
    # On a server, only a patch comes back, and a cancelled agent has written none.
    assert [change["path"] for change in goal.artifact.files] == ([] if which == "uhp" else ["notes.txt"])


@pytest.mark.parametrize("which", LIVE)
def test_a_cap_ends_the_run_within_one_request(tower, agents, which):
    agents.add(which, Shell("echo more >> notes.txt; wc -l notes.txt; sleep 0.2"))
    goal = tower.run(limits={"tokens": 3 * TOKENS + 10, "repeated_calls": 100}, **KEYS)
    assert tower.decisions(goal) == [("escalate", "budget")]
    [receipt] = tower.receipts(goal)
    assert (receipt["execution"]["status"], receipt["execution"]["cause"]) == ("limited", "spend")
    assert 3 * TOKENS < receipt["usage"]["tokens"] <= 4 * TOKENS
    assert [change["path"] for change in goal.artifact.files] == ["notes.txt"]


@pytest.mark.parametrize("which", ["acp", "uhp"])
def test_without_live_usage_preflight_says_that_only_time_bounds_a_run_and_it_does(tower, agents, which):
    agents.add(which, Shell("sleep 600"), DONE)
    loop = tower.loop(limits={"iteration_time": "3s", "iterations": 1}, **KEYS)
    gates = {gate["name"]: gate for gate in tower.api().post("/api/loops/fix/preflight").json()["gates"]}
    assert "only the time limit can end a run" in gates["enforcement"]["detail"]
    [receipt] = tower.receipts(tower.settle(tower.dispatch(loop)))
    assert (receipt["execution"]["cause"], receipt["usage"]["cost"]) == ("deadline", None)


@pytest.mark.parametrize("which", EVERY)
def test_the_connection_can_be_tested_without_a_model(tower, agents, which):
    behind = agents.add(which, DONE)
    report = tower.api().post("/api/harnesses/agent/test").json()
    assert report["ready"] and {gate["status"] for gate in report["gates"]} == {"passed"}, report
    assert not getattr(behind, "requests", None) and not getattr(behind, "tasks", None)


@pytest.mark.parametrize("which", ["codex", "acp", "uhp"])
def test_a_blocker_asks_a_person(tower, agents, which):
    agents.add(which, Text("I looked.\nBLOCKED: Which answer?"))
    goal = tower.run(**KEYS)
    assert tower.decisions(goal) == [("escalate", "blocked")]
    assert "Which answer?" in tower.item(goal).detail


def test_codex_signs_in_with_a_key_and_leaves_the_operators_login_alone(tower, agents):
    model = agents.add("codex", FIX, DONE)
    config, harness = model.home / ".codex/config.toml", Harness.objects.get()
    config.write_text(config.read_text().replace('model_provider = "scripted"', ""))
    before, key = config.read_text(), harness.env.pop("OPENAI_API_KEY")
    harness.save()
    loop = tower.loop(**KEYS)
    gates = {gate["name"]: gate for gate in tower.api().post("/api/loops/fix/preflight").json()["gates"]}
    assert gates["login"]["status"] == "failed" and "is not logged in" in gates["login"]["detail"]
    Harness.objects.update(env=harness.env | {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": f"{model.url}/v1"})
    assert tower.decisions(tower.settle(tower.dispatch(loop))) == [VERIFIED]
    assert (config.read_text(), config.with_name("auth.json").exists()) == (before, False)


@pytest.mark.parametrize("which", ["claude", "codex"])
def test_a_guide_a_skill_and_an_mcp_server_reach_the_model(tower, agents, which):
    model = agents.add(which, McpCall("handbook", "lookup", {"topic": "tabs"}), UseSkill("tidy"), FIX, DONE)
    skill = "---\nname: tidy\ndescription: Tidies up.\n---\nSweep twice.\n"
    files = FILES | {"docs/style.md": "Never shout.\n", "skills/tidy/SKILL.md": skill}
    servers = {"handbook": {"command": [sys.executable, "-S", mcp_server.__file__]}}
    goal = tower.run(files=files, guides="docs/style.md", skills="skills/tidy", mcp_servers=servers, **KEYS)

    first, last = json.dumps(model.requests[0]), json.dumps(model.requests[-1])
    assert "Never shout." in first and "Tidies up." in first and "Sweep twice." not in first
    assert "Sweep twice." in last and "The answer to tabs is 42." in last
    assert (tower.decisions(goal), [each["path"] for each in goal.artifact.files]) == ([VERIFIED], ["answer.txt"])
