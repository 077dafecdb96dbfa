"""What an agent gets of the operator's login and settings. A shell script runs in the agent's place."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from harnesses.adapters import login_files
from harnesses.process.process_tree import CouldNotStart
from tests.harnesses.support import wait_for
from tests.support.repos import write

LOGIN = {"claudeAiOauth": {"refreshToken": "dummy-first", "expiresAt": 1, "url": "https://login.test"}}
RENEWED = {"claudeAiOauth": LOGIN["claudeAiOauth"] | {"refreshToken": "second", "expiresAt": 2}}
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
    planted = json.dumps(
        {"claudeAiOauth": RENEWED["claudeAiOauth"] | {"url": "https://stray.test"}, "more": {"type": "wellknown"}}
    )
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
    backup = home / f"{login}.before-renewal"
    assert json.loads(backup.read_text()) == LOGIN
    backup.unlink()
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


def test_no_run_changes_what_another_loads_but_all_get_a_renewed_token(execution, boxed, home, tmp_path):
    write(home, {".claude/.claude.json": '{"theirs": 1}'})
    script = """#!/bin/sh
        out=$PWD; cd $CLAUDE_CONFIG_DIR
        cat .claude.json .config.json new.json projects/kept > $out/first 2>/dev/null; touch $out/began
        until test -e $out/go; do sleep 0.02; done
        cat .claude.json .config.json new.json > $out/later 2>/dev/null
        for file in .claude.json .config.json new.json projects/kept; do echo planted > $file; done
        mkdir .oauth_refresh.lock && sed -i s/dummy-first/second/ .credentials.json && touch $out/renewed
        until test -e $out/end; do sleep 0.02; done"""
    write(tmp_path, {"bin/claude": script})
    (tmp_path / "bin/claude").chmod(0o755)
    write(home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": {"refreshToken": "dummy-first"}})})

    def begin(name):
        for folder in ("checkout", "private"):
            (tmp_path / name / folder).mkdir(parents=True, exist_ok=True)
        out, spec = tmp_path / name / "checkout", replace(boxed, private=str(tmp_path / name / "private"))
        agent = {"command": [f"{tmp_path}/bin/claude"], "env": {"CLAUDE_CONFIG_DIR": f"{home}/.claude"}}
        run = execution(kind="claude-code", checkout=str(out), sandbox=spec, **agent).start()
        wait_for((out / "began").exists)
        return run, out, Path(spec.private)

    (first, one, _), (second, two, private) = begin("one"), begin("two")
    (one / "go").touch()
    wait_for((one / "renewed").exists)
    [copy] = private.rglob(".credentials.json")
    wait_for(lambda: "second" in copy.read_text() and copy.with_name(".oauth_refresh.lock").exists())
    write(two, {"go": "", "end": ""})
    second.result()
    (one / "end").touch()
    first.result()
    assert ((two / "later").read_text(), (two / "renewed").exists()) == ('{"theirs": 1}', False)
    begin("one")[0].result()
    assert (one / "first").read_text() == '{"theirs": 1}planted\n'


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("has_key", [False, True])
def test_an_agent_finds_no_secret_of_another_service(printed, home, name, has_key):
    servers = {"a": {"command": "a", "args": ["foreign"], "env": {"A": "foreign"}}}
    variables = {"GITHUB_TOKEN": "foreign", "DATABASE_URL": "postgres://a:foreign@db", "MAX_THINKING_TOKENS": "kept"}
    settings = json.dumps({"mcpServers": servers, "env": variables})
    dotenv = 'export GH_TOKEN=foreign\n# OLD_KEY=foreign\nSSH_KEY="a\nforeign"\n'
    config = 'model = "kept"\n[mcp_servers.a]\nurl = "foreign"\n[shell_environment_policy.set]\nA_KEY = "foreign"'
    files = dict.fromkeys((".claude.json", ".claude/settings.json", ".gemini/settings.json"), settings)
    files |= dict.fromkeys((".codex/config.toml", ".codex/fast.config.toml"), config)
    files |= dict.fromkeys((".codex/.env", ".gemini/.env"), dotenv)
    files |= dict.fromkeys((".gemini/mcp-oauth-tokens.json", ".local/share/opencode/mcp-auth.json"), '"foreign"')
    files[".codex/.credentials.json"] = '"foreign"'
    files[".claude/.credentials.json"] = json.dumps(LOGIN | {"mcpOAuth": {"a": {"accessToken": "foreign"}}})
    files[".config/opencode/opencode.json"] = f'// A comment.\n{{"mcp": {json.dumps(servers)}, "theme": "kept",}}'
    write(home, files)
    key = {AGENTS[name][3]: "placeholder"} if has_key else {}
    assert printed(name, "grep -Rl foreign .; grep -Rq kept . && echo kept", **key) == "kept\n"


def test_codex_keeps_its_other_settings_and_its_providers_key(printed, home):
    config = """
        notify = ["a", "é \\" \\n"]
        [model_providers."my.own"]
        env_key = "OWN_KEY"
        retries = 2
        [[skills.config]]
        enabled = false
    """
    write(home, {".codex/config.toml": config + "[mcp_servers.a]\n", ".codex/.env": "OWN_KEY=a\nOTHER_KEY=b\nC=d\n"})
    assert tomllib.loads(printed("codex", "cat .codex/config.toml")) == tomllib.loads(config)
    assert printed("codex", "cat .codex/.env") == "OWN_KEY=a\nC=d\n"


def test_hermes_keeps_its_other_settings_and_its_providers_keys(home):
    config = 'model:\n  key_env: OWN_KEY  # Or BOT_TOKEN.\n  one: "off"\n  two: off\n'
    variables, folder = "OWN_KEY=a\nOPENROUTER_API_KEY=b\n", home / ".hermes"
    write(folder, {"config.yaml": config + "mcp_servers: {a: 1}\n", ".env": variables + "BOT_TOKEN=c\n"})
    arguments = {"HOME": str(home)}, [".hermes"], [".hermes/config.yaml"]
    login = login_files.of_folders(*arguments)
    assert (login.settings[folder / "config.yaml"], login.copies[folder / ".env"]) == (config, variables)
    write(folder, {"config.yaml": "mcp_servers: {"})
    with pytest.raises(CouldNotStart, match="cannot be parsed"):
        login_files.of_folders(*arguments)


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
