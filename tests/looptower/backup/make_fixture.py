"""Writes this version's stored data to stored/, by running goals with a scripted agent and backing them up.

    .venv/bin/python -m tests.looptower.backup.make_fixture
    .venv/bin/python -m tests.looptower.backup.make_fixture queue

With `queue`, the goals come from a queue trigger and a test double of GitHub.
Once a version is released, its files never change: every later version must open them.
"""

import json
import os
import shutil
import socket
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

from looptower import bootstrap

STORED = Path(__file__).with_name("stored")
# Stored data names its home, so this one is the same on every machine.
HOME = Path("/tmp/looptower-fixture")
KEY = "the-root-key-of-a-test-fixture-which-protects-nothing"
USER, PASSWORD, SECRET = "admin", "the-password-of-a-test-fixture", "the-secret-of-a-test-fixture"


def fill():
    """Returns what a later version must find."""
    from loops.goals import goal_actions
    from loops.installation import secrets
    from loops.installation.roles import Role
    from loops.models import Goal
    from looptower.accounts import tokens
    from receipts import envelopes, keys
    from tests.support.tower import FIX, Tower

    # Among the demo's, the repository is in the backup and moves with it.
    tower = Tower(HOME / "demo")
    secrets.store("api-key", SECRET)
    token = tokens.create(USER, Role.ADMIN)
    user = tower.user(name=USER)
    user.set_password(PASSWORD)
    user.save()
    script = f"""case $(cat) in
*"at once"*) {FIX};;
*"second try"*) if [ $LOOPTOWER_ITERATION = 1 ]; then echo 40 > answer.txt; else {FIX}; fi;;
*"ask first"*) if [ -f asked ] && [ ${{#API_KEY}} = {len(SECRET)} ]; then {FIX}
  else echo yes > asked; echo "BLOCKED: May I?"; fi;;
*) echo "An idea." > idea.txt; echo "BLOCKED: I cannot.";;
esac"""
    loop = tower.loop(harness=tower.harness(script, secrets={"API_KEY": "api-key"}).name)
    texts = ["Fix it at once.", "Fix it on the second try.", "Fix it, but ask first.", "Have an idea."]
    published, awaiting, blocked, stopped = (tower.settle(tower.dispatch(loop, text)) for text in texts)
    tower.answer(published, "approve", note="Looks right.")
    goal_actions.cancel(stopped.id, by=USER)
    tower.close()
    shutil.rmtree(tower.repo / ".git/hooks", ignore_errors=True)
    return {
        "user": USER,
        "password": PASSWORD,
        "token": token,
        "public_key": envelopes.to_pem(keys.signing_key().public_key()),
        "loop": loop.name,
        "to_continue": blocked.id,
        "to_approve": awaiting.id,
        "goals": {
            goal.id: {"text": goal.text, "state": goal.state, "receipts": tower.receipts(goal)}
            for goal in Goal.objects.order_by("created_at")
        },
    }


def fill_from_queue():
    """Works through a queue until one item has a pull request, one awaits approval, one is queued and one is blocked.

    Returns what a later version must find.
    """
    from loops.models import Goal
    from receipts import envelopes, keys
    from tests.loops.triggers.queues.support import Team
    from tests.support.tower import Tower

    tower = Tower(HOME / "scratch")
    tower.user(name=USER)
    with Team(tower, "github") as team:
        loop = team.loop()
        published = team.approve(team.verified("Fix the answer")[1])
        awaiting = team.verified("Fix the answer again")[1]
        team.hub.add("Fix it for an outsider", trusted=False)
        team.hub.add("Fix it afterwards", blocked_by=["GH-2"])
        team.poll()
        team.written()
        tower.close()
    return {
        "user": USER,
        "public_key": envelopes.to_pem(keys.signing_key().public_key()),
        "loop": loop.name,
        "pull_request": published.published.publication.url,
        "published": published.id,
        "to_approve": awaiting.id,
        "goals": {goal.id: {"title": goal.title, "state": goal.state} for goal in Goal.objects.order_by("created_at")},
    }


def main():
    from_queue = sys.argv[1:] == ["queue"]
    stem = f"queue-{version('looptower')}" if from_queue else version("looptower")
    for name in [name for name in os.environ if name.startswith(("LOOPTOWER_", "DATABASE_URL", "BROKER_URL"))]:
        del os.environ[name]
    os.environ.update(LOOPTOWER_HOME=str(HOME), LOOPTOWER_HOST="fixture", LOOPTOWER_KEY=KEY)
    HOME.mkdir(mode=0o700)
    try:
        bootstrap.open_database()
        from looptower.backup.create_backup import save

        expected = fill_from_queue() if from_queue else fill()
        backup = HOME / "fixture.zip"
        save(backup)
        with zipfile.ZipFile(backup) as archive:
            content = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
        for local in (socket.gethostname(), f"{Path.home()}/", sys.prefix, str(STORED.parents[2])):
            assert len(local) < 5 or local.encode() not in content, f"The backup names {local}."
        STORED.mkdir(exist_ok=True)
        shutil.copyfile(backup, STORED / f"{stem}.zip")
        (STORED / f"{stem}.json").write_text(json.dumps(expected, indent=1) + "\n")
    finally:
        shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
