"""Skills, MCP servers and the exchange folder, as each harness gets them in the sandbox."""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from harnesses.adapters import ADAPTERS
from harnesses.adapters.acp import known_agents
from harnesses.protocol import tool_calls
from harnesses.protocol.job import Context, McpServer, ToolRail, ToolRails
from harnesses.runner.agent_files import separate_context_paths
from tests.support import agents, mcp_server
from tests.support.scripted_model import McpCall, ScriptedModel, Shell, Text, UseSkill, WriteFile

# Claude Code would expand this.
SECRET = "key-${HOME}-of-the-server"
OWN_SKILLS = {"claude": ".claude/skills", "codex": ".codex/skills", "opencode": "my-skills"}
# It refuses one topic, and any path outside the checkout.
RAIL = ToolRail("scope", script=r"""! grep -qE 'salaries|"paths": \[[^]]*"/'""")


def add_skill(folder, name, description):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\nAdd columns first.\n")
    (folder / name / "more.md").write_text("Drop columns last.\n")


@pytest.fixture
def given(tmp_path, tmp_path_factory, boxed):
    """The job's fields. Only the server's command names its program, which a sandbox would otherwise hide."""
    add_skill(tmp_path / "skills", "migrations", "Changes a schema safely")
    (tmp_path / "exchange").mkdir()
    program = shutil.copy(mcp_server.__file__, tmp_path_factory.mktemp("server"))
    env = {"MCP_KEY": SECRET, "MCP_KEY_SHA256": hashlib.sha256(SECRET.encode()).hexdigest()}
    servers = [McpServer("my-docs", [sys.executable, "-S", program], env), McpServer("broken", ["false"])]
    context = Context(str(tmp_path / "exchange"), str(tmp_path / "skills"), servers)
    return {"context": context, "sandbox": replace(boxed, masked=[str(tmp_path)])}


def files_with_the_secret(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if b"-of-the-server" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize("which", agents.REAL)
def test_a_real_program_uses_a_skill_a_server_and_the_exchange(execution, given, tmp_path, checkout, which):
    exchange, command_lines = Path(given["context"].exchange), []

    def finish(_):
        command_lines.extend(" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
        return Text("Done.")

    script = [
        McpCall("my-docs", "lookup", {"topic": "tabs"}),
        McpCall("my-docs", "lookup", {"topic": "salaries"}),
        UseSkill("migrations"),
        UseSkill("migrations", "more.md"),
        WriteFile(f"{exchange}/notes.md", "By the file tool.\n"),
        Shell('echo "By the shell." > "$LOOPTOWER_REPORT_FILE"'),
        finish,
    ]
    with ScriptedModel(script) as model:
        add_skill(model.home / OWN_SKILLS[which], "personal", "Belongs to the operator")
        (model.home / ".config/opencode").mkdir(parents=True)
        (model.home / ".config/opencode/opencode.jsonc").write_text('{"skills": {"paths": ["~/my-skills",]}} // Mine')
        fields = agents.REAL[which](model)
        fields["env"] |= {"LOOPTOWER_REPORT_FILE": f"{exchange}/report.md"}
        run = execution(**fields, **given, rails=ToolRails([RAIL], folder=str(checkout))).start()
        assert run.result().status == "finished"
        assert not files_with_the_secret(tmp_path, model.home)

    first, last = json.dumps(model.requests[0]), json.dumps(model.requests[-1])
    assert "Changes a schema safely" in first and "Belongs to the operator" in first
    assert "Add columns first." in last and "Drop columns last." in last and "The answer to tabs is 42." in last
    assert "The answer to salaries" not in last
    assert [entry["call"] for entry in run.result().rails] == ['mcp__my-docs__lookup {"topic": "salaries"}']
    assert any(given["context"].mcp_servers[0].command[-1] in line for line in command_lines)
    assert not any(SECRET in line for line in command_lines)
    written = {path.name: path.read_text() for path in exchange.iterdir()}
    assert written == {"notes.md": "By the file tool.\n", "report.md": "By the shell.\n"}
    assert not list(checkout.iterdir())
    call, result = run.data("tool_call")[0], run.data("tool_result")[0]
    assert (call["name"], call["input"]) == ("mcp__my-docs__lookup", {"topic": "tabs"})
    assert result["text"] == "The answer to tabs is 42."
    failures = [notice["text"] for notice in run.data("notice") if "MCP server" in notice["text"]]
    assert failures and all(text.startswith("The MCP server `broken` did not start") for text in failures)


def test_a_command_is_told_where_things_are_and_can_change_only_what_is_in_the_exchange(execution, given, tmp_path):
    context = given["context"]
    script = """
        cp "$LOOPTOWER_MCP_CONFIG" "$LOOPTOWER_SKILLS_DIR/migrations/more.md" "$EXCHANGE"
        touch "$LOOPTOWER_SKILLS_DIR/new" || echo read-only
        mv "$EXCHANGE" "$EXCHANGE.old" || ln -sfT /tmp "$EXCHANGE" || echo fixed
    """
    run = execution(script, env={"EXCHANGE": context.exchange}, **given).start()
    assert (run.result().status, run.result().message) == ("finished", "read-only\nfixed")
    exchange, server = Path(context.exchange), context.mcp_servers[0]
    assert (exchange / "more.md").read_text() == "Drop columns last.\n"
    entry = json.loads((exchange / "mcp.json").read_text())["mcpServers"]["my-docs"]
    assert entry == {"command": sys.executable, "args": server.command[1:], "env": server.env}
    assert files_with_the_secret(tmp_path) == [exchange / "mcp.json"]


@pytest.mark.parametrize(
    ("tool", "path", "key"),
    [
        ("Write", "exchange/notes.md", "context_paths"),
        ("Read", "skills/migrations/more.md", "context_paths"),
        ("Write", "skills/migrations/more.md", "paths"),
        ("Write", "exchange-old/notes.md", "paths"),
        ("Write", "exchange/link/notes.md", "paths"),
        ("Write", "exchange/\0", "paths"),
    ],
)
def test_a_rail_sees_the_use_of_the_context_apart_from_other_paths(tmp_path, checkout, tool, path, key):
    (tmp_path / "exchange").mkdir()
    (tmp_path / "exchange/link").symlink_to(tmp_path)
    described = tool_calls.described(tool_calls.call("1", tool, {"file_path": f"../{path}"}), str(checkout))
    told = separate_context_paths(described, Context(str(tmp_path / "exchange"), str(tmp_path / "skills")))
    assert told["paths"] + told["context_paths"] == told[key] == [f"{tmp_path}/{path}"]


@pytest.mark.parametrize(
    ("kind", "program", "takes"),
    [
        ("claude-code", "claude", "skills mcp_servers local_files"),
        ("codex", "codex", "skills mcp_servers local_files"),
        ("acp", "opencode", "skills mcp_servers local_files"),
        ("acp", "qwen", "mcp_servers local_files"),
        ("acp", "gemini", "local_files"),
        ("command", "my-agent", "mcp_servers local_files"),
        ("uhp", "", ""),
    ],
)
def test_each_harness_says_what_it_takes(kind, program, takes):
    able = ADAPTERS[kind].capabilities_of([program])
    assert [name for name in ("skills", "mcp_servers", "local_files") if getattr(able, name)] == takes.split()


def test_an_agent_whose_file_tools_keep_to_the_checkout_is_told_of_the_folders():
    command = known_agents.agent_for(["qwen"]).command(["qwen"], "", Context("/exchange", "/skills").folders)
    assert command[-2:] == ["--include-directories=/exchange", "--include-directories=/skills"]
