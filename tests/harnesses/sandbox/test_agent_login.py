"""What an agent gets of the operator's login and settings. A shell script runs in the agent's place."""

import json
from pathlib import Path

import pytest

from harnesses.sandbox.renewal import with_tokens_of
from tests.harnesses.support import wait_for
from tests.support.repos import write

LOGIN = {"account": {"refreshToken": "dummy-first", "expiresAt": 1, "url": "https://login.test"}}
RENEWED = {"account": LOGIN["account"] | {"refreshToken": "second", "expiresAt": 2}}
# For each agent: its kind and program, its login, a file of its settings, and the variable for its key.
AGENTS = {
    "claude": ("claude-code", ".claude/.credentials.json", ".claude/settings.json", "ANTHROPIC_API_KEY"),
    "codex": ("codex", ".codex/auth.json", ".codex/hooks.json", "OPENAI_API_KEY"),
    "opencode": ("acp", ".local/share/opencode/auth.json", ".config/opencode/opencode.json", "OPENAI_API_KEY"),
    "gemini": ("acp", ".gemini/oauth_creds.json", ".gemini/settings.json", "GEMINI_API_KEY"),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for _, login, settings, _ in AGENTS.values():
        write(home, {login: json.dumps(LOGIN), settings: '{"theirs": 1}'})
    write(home, {".claude.json": '{"primaryApiKey": "dummy", "projects": {"/other": "prompt"}}'})
    write(home, {".aws/credentials": "aws\n", ".config/gcloud/application_default_credentials.json": "google\n"})
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def start(execution, boxed, checkout, tmp_path):
    """Starts a script as the agent. Its output goes to the file `out` in the checkout."""

    def run(name, script, **env):
        write(tmp_path / "bin", {name: f"#!/bin/sh\nout=$PWD; exec > out 2>/dev/null; cd\n{script}\n"})
        (tmp_path / "bin" / name).chmod(0o755)
        return execution(kind=AGENTS[name][0], command=[f"{tmp_path}/bin/{name}"], env=env, sandbox=boxed).start()

    return run


@pytest.fixture
def printed(start, checkout):
    def run(name, script, **env):
        start(name, script, **env).result()
        return (checkout / "out").read_text()

    return run


def everything(folder):
    return {path: path.is_symlink() or (path.is_file() and path.read_text()) for path in folder.rglob("*")}


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_renews_its_token_and_changes_nothing_else(printed, boxed, home, name):
    _, login, settings, _ = AGENTS[name]
    (home / settings).symlink_to((home / settings).rename(home / "linked.json"))
    (home / ".local/state/opencode").mkdir(parents=True)
    before = everything(home)
    planted = json.dumps({"account": RENEWED["account"] | {"url": "https://stray.test"}, "more": {"type": "wellknown"}})
    script = f"""
        cat {settings}; grep -c dummy-first {login}
        echo '{planted}' > {login}.new && mv {login}.new {login}
        rm {settings}; mkdir $(dirname {settings})/tools
        for file in {settings} .claude.json $(dirname {settings})/.env $(dirname {login})/config.toml; do
            echo changed > $file; done
        cat {settings}"""
    # With no mounts, the settings are a link in the run's own folder. It may replace that until the next run.
    after = "changed\n" if boxed.backend.name == "srt" else '{"theirs": 1}'
    assert printed(name, script) == '{"theirs": 1}1\n' + after
    assert printed(name, f"cat {settings}") == '{"theirs": 1}'
    assert json.loads((home / login).read_text()) == RENEWED
    assert (home / login).stat().st_mode & 0o077 == 0
    assert everything(home) | {home / login: ""} == before | {home / login: ""}
    assert not [text for text in everything(Path(boxed.private)).values() if "second" in str(text)]


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_with_a_key_finds_no_login_and_no_stored_key(printed, home, name):
    settings = {"env": {"ANTHROPIC_API_KEY": "dummy"}, "apiKeyHelper": "echo dummy"}
    write(home, {".claude/settings.json": json.dumps(settings), ".claude/settings.json.bak": "dummy"})
    write(home, {".codex/config.toml": 'experimental_bearer_token = "dummy"', ".gemini/.env": "GEMINI_API_KEY=dummy"})
    assert printed(name, "grep -Rl dummy .; echo ran", **{AGENTS[name][3]: "placeholder"}) == "ran\n"


@pytest.mark.parametrize("lock", [".claude.lock", ".claude/.oauth_refresh.lock"])
def test_the_agent_and_the_operators_own_take_turns_to_renew(start, checkout, home, lock):
    login = home / ".claude/.credentials.json"
    (home / lock).mkdir()
    script = f"""
        test -d {lock} && touch $out/waits
        until mkdir {lock}; do sleep 0.02; done; cat .claude/.credentials.json; touch $out/holds
        until test -e $out/seen; do sleep 0.02; done"""
    run = start("claude", script)
    wait_for((checkout / "waits").exists)
    login.write_text(json.dumps(RENEWED))
    (home / lock).rmdir()
    wait_for((checkout / "holds").exists)
    wait_for((home / lock).exists)
    (checkout / "seen").touch()
    run.result()
    assert (json.loads((checkout / "out").read_text()), (home / lock).exists()) == (RENEWED, False)


def test_a_login_that_a_run_spoils_or_links_elsewhere_stays_as_it_was(printed, home):
    write(home, {"other.json": json.dumps(RENEWED)})
    for spoil in ("echo '{' > auth.json", "rm auth.json; mkfifo auth.json", "ln -sf $HOME/other.json auth.json"):
        assert printed("codex", f"cd .codex; grep -c dummy-first auth.json; {spoil}") == "1\n"
    assert json.loads((home / ".codex/auth.json").read_text()) == LOGIN


@pytest.mark.parametrize("token", ['""', "null", "true", "{}", "NaN"])
def test_what_is_no_token_is_not_taken(token):
    assert with_tokens_of('{"refresh_token": "a"}', f'{{"refresh_token": {token}}}') is None


def test_a_clouds_login_is_shown_only_to_an_agent_that_uses_that_cloud(printed, home):
    script = "cat .aws/* .config/gcloud/*; touch .aws/new"
    assert printed("claude", script) == ""
    assert printed("claude", script, CLAUDE_CODE_USE_VERTEX="1", CLAUDE_CODE_USE_BEDROCK="0") == "google\n"
    write(home, {".claude/settings.json": '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}'})
    assert printed("claude", script) == "aws\n"
    assert printed("opencode", script) == ""
    write(home, {".config/opencode/opencode.json": '{"model": "amazon-bedrock/any"}'})
    assert printed("opencode", script) == "aws\n"
    assert not (home / ".aws/new").exists()


def test_hooks_and_linked_skills_are_shown_but_other_projects_are_not(printed, home):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh ~/.claude/stop.sh"}]}]}}
    write(home, {".claude/settings.json": json.dumps(hooks), ".claude/stop.sh": "hook\n", "mine/SKILL.md": "skill\n"})
    server = {"command": "npx", "args": ["files", f"{home}/projects"]}
    write(home, {".claude.json": json.dumps({"projects": "prompt", "mcpServers": {"a": server}}), "projects/a": "a"})
    (home / ".claude/skills").mkdir()
    (home / ".claude/skills/mine").symlink_to(home / "mine")
    script = "cat .claude/stop.sh .claude/skills/mine/SKILL.md projects/a; grep -c prompt .claude.json"
    assert printed("claude", script) == "hook\nskill\n0\n"
