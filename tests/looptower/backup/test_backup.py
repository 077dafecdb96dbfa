import json
import random
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest

from harnesses import file_lock
from loops.errors import UserError
from looptower.backup import after_restore, archive
from looptower.backup.create_backup import save
from looptower.backup.restore_backup import restore
from tests.looptower.backup.conftest import BACKUPS, expected_of
from tests.support.installation import LOOPTOWER, Installation
from tests.support.needs import ROOT
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

SOUND = BACKUPS[-1]
# The original installation, with its controller in one process and a scripted agent.
ORIGINAL = """
import json, subprocess, sys
from pathlib import Path
from looptower import bootstrap
bootstrap.open_database()
from loops.installation.roles import Role
from looptower.accounts import tokens
from tests.support.tower import FIX, Tower

folder, looptower = Path(sys.argv[1]), sys.argv[2]
starts, tower = folder / "starts", Tower(folder)
done = tower.run(f"echo start >> {starts}; if [ $(wc -l < {starts}) -eq 2 ]; then sleep 200; fi; {FIX}")
running = tower.dispatch(done.loop, "Take your time.")
tower.until(lambda: starts.read_text().count("start") == 2)
print(json.dumps([tokens.create("admin", Role.ADMIN), done.base, done.id, running.id]))
subprocess.run([looptower, "backup", folder / "backup"], stdout=sys.stderr, check=True)
tower.close()
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A backup made while one goal's agent is at work, and another goal awaits approval."""
    folder = tmp_path_factory.mktemp("made")
    env = {"LOOPTOWER_KEY": "a key that is in no file" * 3}
    with Installation(folder / "original", executable=sys.executable, env=env) as original:
        facts = json.loads(original.cli("-c", ORIGINAL, folder, LOOPTOWER, cwd=ROOT).stdout)
    shutil.rmtree(original.home)
    return folder / "backup", *facts


def test_a_backup_is_private_and_is_never_replaced(made, home):
    file, saved = made[0], made[0].read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600 and not list(file.parent.glob(".looptower*"))
    home.mkdir()
    (home / archive.DATABASE).touch()
    with pytest.raises(UserError, match="already exists"):
        save(file)
    assert file.read_bytes() == saved


def test_a_running_installation_is_restored_elsewhere_after_its_base_is_gone(made, copy):
    file, copy.token, base, done, running = made
    repo, starts = file.with_name("repo-fix"), file.with_name("starts")
    git(repo, "commit", "--amend", "-m", "Rewritten")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")
    assert base not in git(repo, "cat-file", "--batch-all-objects", "--batch-check")

    assert "1 iteration had work under way" in copy.cli("restore", file).stdout
    with closing(sqlite3.connect(copy.home / archive.DATABASE)) as database:
        assert not database.execute("SELECT * FROM loops_heartbeat").fetchall()
    [receipt] = copy.up().receipts(done)
    assert "matches" in copy.cli("receipts", "replay", receipt["id"]).stdout
    copy.answer(next(item for item in copy.items("/api/inbox") if item["kind"] == "approval"), "approve")
    copy.wait_for_state(done, "completed")
    assert git(repo, "rev-parse", f"{receipt['artifact']['commit']}^") == base

    copy.wait_for_state(running, "escalated")
    assert copy.decisions(running) == [("escalate", "uncertain")] and starts.read_text().count("start") == 2
    # The lost run is booked at all that it might have spent.
    copy.answer(copy.items("/api/inbox")[0], "continue", limits={"tokens": 40_000_000, "cost": 20})
    copy.wait_for_state(running, "awaiting_approval")


@pytest.mark.parametrize("step", ["prepare", "collect", "verify", "reviewing"])
def test_a_step_under_way_starts_no_agent_again(tower, tmp_path, step):
    tower.harness(f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo 'VERDICT: pass'", name="reader")
    checks = [{"name": "t", "run": "sh check.sh"}]
    if step == "reviewing":
        checks.append({"name": "read", "reviewer": "reader", "criteria": "It is right."})
    goal = tower.dispatch(tower.loop(FIX, checks=checks))
    iteration = tower.until(lambda: goal.iterations.filter(step=step).first(), skip=[step])
    started = iteration.executions.exclude(started_at=None).count()

    after_restore.end_interrupted_work()
    (tmp_path / "go").touch()

    assert tower.decisions(tower.settle(goal)) == [
        ("complete", "verified") if step == "verify" else ("escalate", "uncertain")
    ]
    assert iteration.executions.exclude(started_at=None).count() == started


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPTOWER_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("DATABASE_URL", raising=False)
    return tmp_path / "home"


def repacked(folder, files=None, sql=None, **manifest):
    """The sound backup with these changes, and a manifest that lists its files."""
    with zipfile.ZipFile(SOUND) as source:
        content = {name: source.read(name) for name in source.namelist()} | (files or {})
        if sql:
            with closing(sqlite3.connect(source.extract(archive.DATABASE, folder))) as database:
                database.executescript(sql)
            content[archive.DATABASE] = (folder / archive.DATABASE).read_bytes()
    content[archive.MANIFEST] = json.dumps(
        json.loads(content.pop(archive.MANIFEST)) | {"names": list(content)} | manifest
    )
    with zipfile.ZipFile(folder / "changed.zip", "w") as changed:
        for name, data in content.items():
            changed.writestr(name, data)
    return folder / "changed.zip"


def left_in(home):
    return [path.name for path in home.iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2, "names": None}, "newer Looptower"),
        ({"sql": "INSERT INTO django_migrations VALUES (999, 'loops', '9999_later', '2030-01-01')"}, "9999_later"),
        ({"names": [archive.DATABASE]}, "damaged"),
        ({"files": {archive.DATABASE: b"no database" * 500}}, "database"),
        ({"files": {"mirrors/../../../outside": b""}}, "no place in a backup"),
        ({"files": {"host": b""}}, "no place in a backup"),
        ({"files": {"demo/a": b"", "demo/a/b": b""}}, "damaged"),
    ],
)
def test_a_backup_that_cannot_be_used_leaves_nothing(home, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        restore(repacked(tmp_path, **changes))
    assert left_in(home) == [] and not (tmp_path / "outside").exists()


def test_damage_is_refused_unless_it_changes_no_file(tmp_path):
    def unpacked(data):
        (tmp_path / "file").write_bytes(data)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        (tmp_path / "out").mkdir()
        archive.unpack(tmp_path / "file", tmp_path / "out")
        return {path: path.is_file() and path.read_bytes() for path in (tmp_path / "out").rglob("*")}

    sound, chance, refused = SOUND.read_bytes(), random.Random(4), 0
    files = unpacked(sound)
    for data in (b"", b"Some text.", b"PK\x05\x06" + bytes(18), sound[:-1], sound[: len(sound) // 2], sound[100:]):
        with pytest.raises(UserError, match="not a Looptower backup"):
            unpacked(data)
    for _ in range(40):
        damaged = bytearray(sound)
        damaged[chance.randrange(len(sound))] ^= chance.randrange(1, 256)
        try:
            assert unpacked(damaged) == files
        except UserError:
            refused += 1
    assert refused


def test_restore_replaces_no_data_and_no_key(home, monkeypatch):
    monkeypatch.setenv("LOOPTOWER_KEY", "another key")
    with pytest.raises(UserError, match="not the root key in this backup"):
        restore(SOUND)
    monkeypatch.delenv("LOOPTOWER_KEY")
    with file_lock.try_acquire(home / "up.lock"), pytest.raises(UserError, match="is running"):
        restore(SOUND)
    with closing(sqlite3.connect(home / archive.DATABASE)) as in_use:
        in_use.executescript("PRAGMA journal_mode=WAL; CREATE TABLE empty (id)")
        with pytest.raises(UserError, match="locked"):
            restore(SOUND)

    # What a restore leaves that is killed between two moves.
    for name in ("restoring/moving", f"restoring/{archive.DATABASE}", "mirrors/half.git/HEAD", archive.KEY):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("earlier")
    restore(SOUND)
    assert sorted(left_in(home)) == ["demo", "keys", archive.DATABASE, "mirrors"]
    assert [key.read_text() for key in home.glob("keys/replaced-*/root.key")] == ["earlier"]

    with pytest.raises(UserError, match=r"already has data \(loops, users, secrets and harnesses\)"):
        restore(SOUND)


def test_a_home_that_was_only_set_up_takes_a_backup(copy):
    copy.cli("clean")
    copy.cli("restore", SOUND)
    assert copy.cli("receipts", "key").stdout == expected_of(SOUND)["public_key"]


def test_backup_needs_an_installation(copy, tmp_path):
    assert "no installation" in copy.cli("backup", tmp_path / "backup", check=False).stderr
    assert not copy.home.exists() and not (tmp_path / "backup").exists()
