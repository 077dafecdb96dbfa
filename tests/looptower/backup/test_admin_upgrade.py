"""A home of the version that had Django's admin, with an admin's log and a pasted key in it, is upgraded."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from tests.looptower.backup.conftest import BACKUPS

pytestmark = pytest.mark.slow

KEY = "sk-ant-api03-Zx81kQ0pLm-4vTn7Yb2cRw9sHd6"
# This one was corrected before the upgrade, so only a sentence still has it.
EARLIER_KEY = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIOnlyForThisTest\n-----END PRIVATE KEY-----"
LOG_ENTRY = """
    INSERT INTO django_admin_log (action_time, object_repr, action_flag, change_message, content_type_id, user_id)
    SELECT '2026-01-02 03:04:05', 'grace', 2, '', kind.id, author.id
    FROM django_content_type kind, auth_user author WHERE kind.model = 'user' LIMIT 1
"""


def missing(name):
    return f"secrets: The secret {name!r} is not stored. Add it with: looptower secret set {name}"


def test_the_log_moves_to_changes_and_the_keys_go(copy, tmp_path):
    with zipfile.ZipFile(BACKUPS[0]) as archive:
        file = archive.extract("looptower.sqlite3", tmp_path)
    with closing(sqlite3.connect(file)) as old, old:
        old.execute(LOG_ENTRY)
        old.execute("UPDATE harnesses_harness SET secrets = ?", [json.dumps({"KEY": KEY, "OTHER": "not-stored"})])
        columns = ", ".join(row[1] for row in old.execute("PRAGMA table_info(harnesses_harness)").fetchall()[2:])
        twin = f"INSERT INTO harnesses_harness (name, {columns}) SELECT ?, {columns} FROM harnesses_harness LIMIT 1"
        old.execute(twin, [KEY])
        old.execute("UPDATE loops_goal SET detail = ?", [f"{missing(EARLIER_KEY)} {missing('not-stored')}"])
        old.execute("UPDATE loops_escalation SET detail = ?", [missing(KEY)[:-4] + "…"])
    # The restore brings the root key. The database is then put back as the older version left it.
    copy.cli("restore", BACKUPS[0])
    (copy.home / "looptower.sqlite3").write_bytes((tmp_path / "looptower.sqlite3").read_bytes())

    refused = copy.cli("harness", "delete", "scripted", check=False)
    assert "is used by the loop fix" in refused.stderr and "--yes" in refused.stderr
    with closing(sqlite3.connect(copy.home / "looptower.sqlite3")) as new:
        everything = "\n".join(new.iterdump())
        changes = new.execute("SELECT subject, text FROM loops_change").fetchall()
    assert not [word for word in ("Zx81kQ0pLm", "OnlyForThisTest", "django_admin_log") if word in everything]
    assert "looptower secret set not-stored" in everything and '"OTHER": "not-stored"' in everything
    assert ("grace", "Changed this user in Django's admin.") in changes
    assert any(subject == "scripted" and "revoke it" in text for subject, text in changes)
    assert "Deleted the harness" in copy.cli("harness", "delete", "scripted", "--yes").stdout
