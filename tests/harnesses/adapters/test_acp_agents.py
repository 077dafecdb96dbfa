"""The ways of each known ACP agent, played by a scripted agent under its name, with lines that the real one wrote."""

import json
import sys
import time

import pytest

from harnesses import control
from harnesses.adapters.acp import known_agents
from harnesses.protocol.job import Caps, Job, ToolRail, ToolRails
from tests.support import needs

HERMES_RETRIES = (
    "2026-12-26 07:31:40 [WARNING] agent.conversation_loop: API call failed (attempt 1/3) error_type=RateLimitError "
    "provider=custom model=gpt-4o summary=HTTP 429: Slow down"
)
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
QWEN_FAILS = {"code": -32603, "message": "Internal error", "data": {"details": "401 Bad key"}}


@pytest.fixture
def play(tmp_path):
    def run(name, *steps, options="", rails=()):
        script, program = tmp_path / "steps.json", tmp_path / name
        script.write_text(json.dumps(steps))
        scripted = needs.ROOT / "tests/support/scripted_agents.py"
        program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -S '{scripted}' acp '{script}' {options}\n")
        program.chmod(0o755)
        job = Job("run", "acp", [str(program)], str(tmp_path), "Go.", Caps(60, 60), rails=ToolRails(list(rails)))
        control.start(tmp_path / "run", job)
        while not (result := control.collect(tmp_path / "run")):
            time.sleep(0.05)
        return result

    return run


@pytest.mark.parametrize(
    ("given", "model", "added"),
    [
        ("opencode", "gpt-5", "acp"),
        ("/opt/bin/opencode acp", "", ""),
        ("qwen --acp", "", "--approval-mode default"),
        ("qwen --approval-mode=default", "", "--acp"),
        ("npx -y @google/gemini-cli@0.72.0", "flash", "--acp --approval-mode default --model flash"),
        ("my-agent --stdio", "gpt-5", ""),
    ],
)
def test_a_known_agent_gets_the_arguments_that_its_command_lacks(given, model, added):
    assert known_agents.agent_for(given.split()).command(given.split(), model) == f"{given} {added}".split()


@pytest.mark.parametrize(
    ("name", "step", "cause"),
    [
        ("hermes", {"stderr": HERMES_RETRIES}, "rate_limited"),
        ("hermes", {"text": "HTTP 401: Bad key"}, "credentials_refused"),
        ("hermes", {"text": "The page gave HTTP 401: mended."}, ""),
        ("qwen", {"error": QWEN_FAILS}, "credentials_refused"),
        ("hermes", {"stderr": HERMES_RETRIES.replace("Slow down", OVER_QUOTA)}, "credentials_refused"),
        ("hermes", {"text": "HTTP 400: Your credit balance is too low to access the API."}, "credentials_refused"),
        ("hermes", {"text": "I mended the message that says that the credit balance is too low."}, ""),
        ("other", {"error": {"code": 429, "message": OVER_QUOTA}}, "credentials_refused"),
        ("gemini", {"error": {"code": 429, "message": f"{OVER_QUOTA} See ai.google.dev/rate-limits."}}, "rate_limited"),
    ],
)
def test_the_models_refusal_is_found_where_each_agent_puts_it(play, name, step, cause):
    result = play(name, step)
    assert (result.status, result.cause) == ("failed" if cause else "finished", cause)


def test_an_agent_that_stops_at_a_refused_call_goes_on(play, tmp_path):
    steps = {"command": "touch deployed"}, {"text": "Done without it."}
    result = play("qwen", *steps, options="--stops-when-refused", rails=[ToolRail("no", deny_commands=["touch *"])])
    assert (result.status, result.message, (tmp_path / "deployed").exists()) == ("finished", "Done without it.", False)
