"""Logins in the sandbox. The agent is a script in Claude Code's place, with a token that works once."""

import json

import pytest

from harnesses.models import Harness
from harnesses.sandbox.registry import find_sandbox
from tests.support import needs
from tests.support.repos import write

pytestmark = pytest.mark.slow

# `issued` stands for the server: only the last token that it gave out is good.
AGENT = """#!/bin/sh
login=$HOME/.claude/.credentials.json
if [ "$1" = auth ]; then
  test -r "$login" -a -r "${ALSO_READS:-$login}" && echo '{"loggedIn": true}' || echo '{"loggedIn": false}'; exit
fi
if grep -q '"expiresAt": 1\\b' "$login"; then
  until mkdir "$HOME/.claude.lock" 2> /dev/null; do sleep 0.05; done
  grep -qf "$SERVER/issued" "$login" || exit 1
  echo "token-$LOOPTOWER_EXECUTION_ID" > "$SERVER/issued"
  sed -i "s/token-first/$(cat "$SERVER/issued")/; s/: 1\\b/: 99999999999999/" "$login" && rmdir "$HOME/.claude.lock"
fi
touch "$SERVER/here-$LOOPTOWER_GOAL_ID"
until [ "$(ls "$SERVER" | grep -c here-)" -ge 2 ]; do sleep 0.05; done
grep -qf "$SERVER/issued" "$login" || exit 1
echo 42 > answer.txt
echo 'RESULT'
""".replace("RESULT", json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "Fixed it."}))


@pytest.fixture
def login(tower):
    if not find_sandbox().works:
        needs.missing("needs a bubblewrap that can start")
    home, server, program = (tower.folder / name for name in ("user", "server", "bin/claude"))
    expired = json.dumps({"claudeAiOauth": {"refreshToken": "token-first", "expiresAt": 1}})
    write(
        tower.folder, {"user/.claude/.credentials.json": expired, "server/issued": "token-first", "bin/claude": AGENT}
    )
    program.chmod(0o755)
    env = {"HOME": str(home), "SERVER": str(server)}
    Harness.objects.create(name="claude", kind="claude-code", command=[str(program)], env=env, writable=[str(server)])
    return home / ".claude/.credentials.json"


def login_gate(tower):
    tower.loop(harness="claude", sandbox="required")
    return next(
        gate for gate in tower.api().post("/api/loops/fix/preflight").json()["gates"] if gate["name"] == "login"
    )


def test_two_agents_at_once_renew_a_single_use_token_and_every_run_signs_in(tower, login):
    assert login_gate(tower)["status"] == "passed"
    loop = tower.loop(harness="claude", sandbox="required", concurrency=2)
    for goal in [tower.dispatch(loop) for _ in range(3)]:
        assert tower.decisions(tower.settle(goal)) == [("complete", "verified")]
    saved = json.loads(login.read_text())["claudeAiOauth"]["refreshToken"]
    assert saved == (tower.folder / "server/issued").read_text().strip() != "token-first"


def test_a_login_that_is_linked_out_of_its_folder_works(tower, login):
    login.symlink_to(login.rename(tower.folder / "credentials.json"))
    assert login_gate(tower)["status"] == "passed"


def test_preflight_reports_a_login_that_needs_what_the_sandbox_hides(tower, login):
    keyring = login.parents[1] / ".local/share/keyrings/login"
    keyring.parent.mkdir(parents=True)
    keyring.touch()
    program = tower.folder / "bin/claude"
    program.write_text(AGENT.replace("${ALSO_READS:-$login}", "$HOME/.local/share/keyrings/login"))
    gate = login_gate(tower)
    assert gate["status"] == "failed" and "The sandbox cannot use the login" in gate["detail"]
