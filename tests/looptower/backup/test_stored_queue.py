"""Every version's stored queue data, which `make_fixture queue` wrote against a test double of GitHub, opens.

No worker is started here, because it would poll the address that the test double had then.
"""

import json
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from tests.looptower.backup.conftest import QUEUE_BACKUPS, expected_of
from tests.support.needs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("backup", QUEUE_BACKUPS, ids=lambda path: path.stem)]

QUEUE_TABLES = ("trigger", "poll", "queueitem", "ticket", "write", "pullrequest", "publication", "escalation")
# A restore clears the leases, and makes every unfinished step due.
RESET_COLUMNS = ("holder", "attempts", "due_at")


def rows_by_table(file):
    """Returns the rows of Looptower's own tables, without the columns that a restore resets."""
    with closing(sqlite3.connect(file)) as database:
        database.row_factory = sqlite3.Row
        names = [row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {
            name: [dict(row) for row in database.execute(f"SELECT * FROM {name} ORDER BY 1")]
            for name in names
            if name.startswith(("loops_", "receipts_", "harnesses_", "accounts_"))
        }
    for rows in tables.values():
        for row in rows:
            if "holder" in row:
                for column in RESET_COLUMNS:
                    del row[column]
                # A write's failures are now counted in `attempts`.
                row.pop("failures", None)
    return tables


def test_every_row_survives_the_migrations(backup, copy, tmp_path):
    assert backup.stat().st_size < 200_000
    with zipfile.ZipFile(backup) as archive:
        before = rows_by_table(archive.extract("looptower.sqlite3", tmp_path))
    assert [name for name in QUEUE_TABLES if not before[f"loops_{name}"]] == []

    copy.cli("restore", backup)

    after = rows_by_table(copy.home / "looptower.sqlite3")
    for table, old_rows in before.items():
        if old_rows:
            kept = [{column: row[column] for column in old_rows[0]} for row in after[table]]
            assert [row for row in old_rows if row not in kept] == [], table


def test_its_receipts_verify_and_its_pages_open(backup, copy, tmp_path):
    expected = expected_of(backup)
    copy.cli("restore", backup)

    (tmp_path / "key.pem").write_text(expected["public_key"])
    export = copy.cli("receipts", "export", expected["loop"]).stdout
    assert "Intact" in copy.cli("receipts", "verify", "-", "--key", tmp_path / "key.pem", stdin=export).stdout

    rows = rows_by_table(copy.home / "looptower.sqlite3")
    [approval] = [item for item in rows["loops_escalation"] if item["closed_at"] is None]
    assert (approval["kind"], approval["goal_id"]) == ("approval", expected["to_approve"])
    loop = f"/loops/{expected['loop']}"
    wanted = dict.fromkeys(("/goals/", "/loops/", "/receipts/", "/away/", "/budgets/", "/changes/"), "")
    wanted |= {f"{loop}/{page}/": "" for page in ("firings", "autonomy")}
    wanted |= {f"/inbox/{item['id']}/": "" for item in rows["loops_escalation"]}
    wanted |= {f"/receipts/{receipt['id']}/": "" for receipt in rows["receipts_receipt"]}
    wanted |= {f"/iterations/{iteration['id']}/": "" for iteration in rows["loops_iteration"]}
    wanted |= {f"/goals/{goal_id}/": goal["title"] for goal_id, goal in expected["goals"].items()}
    wanted |= {
        "/": expected["goals"][expected["to_approve"]]["title"],
        f"/inbox/{approval['id']}/": 'value="approve"',
        f"/goals/{expected['published']}/": expected["pull_request"],
        f"{loop}/": expected["loop"],
        f"{loop}/triggers/": "backlog",
        f"{loop}/queue/": "Fix it afterwards",
    }

    command = [sys.executable, "-m", "tests.looptower.backup.open_pages", expected["user"], *wanted]
    done = subprocess.run(command, cwd=ROOT, env=copy.env, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    pages = json.loads(done.stdout)
    for path, words in wanted.items():
        status, text = pages[path]
        assert (status, words in text) == (200, True), path
