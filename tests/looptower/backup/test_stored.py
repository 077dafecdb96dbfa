"""Every version's stored data, which `make_fixture` wrote, opens on both databases. Its agent is scripted."""

import json
import re
import sqlite3
import urllib.request
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlencode

import psycopg
import pytest

from tests.looptower.backup.conftest import BACKUPS, expected_of
from tests.support.installation import Installation
from tests.support.repos import git, make_repo
from tests.support.servers import Postgres
from tests.support.tower import FILES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


def logged_in(site, expected):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    with opener.open(site.url) as login:
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', login.read().decode())[1]
    form = {"username": expected["user"], "password": expected["password"], "csrfmiddlewaretoken": csrf}
    opener.open(login.url, urlencode(form).encode()).close()

    def read(path):
        with opener.open(site.url + path) as page:
            assert page.url == site.url + path
            return page.read().decode()

    return read


def item_of(site, goal_id):
    return next(item for item in site.items("/api/inbox") if goal_id in json.dumps(item))


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("backup", BACKUPS, ids=lambda path: path.stem)
def test_stored_data_opens_and_goes_on(backup, database, copy, tmp_path, request):
    assert backup.stat().st_size < 200_000
    expected = expected_of(backup)
    if database == "postgresql":
        copy.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    copy.cli("restore", backup)
    copy.token = expected["token"]
    read = logged_in(copy.up(), expected)

    for goal_id, goal in expected["goals"].items():
        assert copy.api("GET", f"/api/goals/{goal_id}").json()["state"] == goal["state"]
        assert copy.receipts(goal_id) == goal["receipts"]
        assert goal["text"] in read(f"/goals/{goal_id}/")
        for receipt in goal["receipts"]:
            assert f"{receipt['events']['count']} events, as recorded" in read(f"/receipts/{receipt['id']}/")
            assert b"diff --git" in copy.api("GET", f"/api/iterations/{receipt['iteration']['id']}/patch").content

    # The agent mends the check only if it finds its earlier work and the stored secret.
    copy.answer(item_of(copy, expected["to_continue"]), "continue")
    copy.wait_for_state(expected["to_continue"], "awaiting_approval")
    copy.answer(item_of(copy, expected["to_approve"]), "approve")
    copy.wait_for_state(expected["to_approve"], "completed")
    assert expected["to_approve"] in git(copy.home / "demo/repo-fix", "log", "--all")

    keys = "name: new\nrepository: .\nharness: scripted\nsandbox: none\nchecks: [{name: t, run: sh check.sh}]"
    copy.cli(
        "run", make_repo(tmp_path / "repo", FILES | {"LOOP.md": f"---\n{keys}\n---\n"}) / "LOOP.md", "--goal", "at once"
    )

    (tmp_path / "key.pem").write_text(expected["public_key"])
    export = copy.cli("receipts", "export", expected["loop"]).stdout
    assert "Intact" in copy.cli("receipts", "verify", "-", "--key", tmp_path / "key.pem", stdin=export).stdout


@pytest.mark.thorough
def test_a_move_is_whole_and_exact_or_does_not_happen(postgres, copy, tmp_path):
    url = copy.env["DATABASE_URL"] = postgres.new_database()
    copy.cli("dispatch", "nothing", check=False)  # Sets the database up, under another key.
    key = (copy.home / "keys/root.key").read_text()
    with psycopg.connect(url, autocommit=True) as database:
        # It fails only at the commit, when the files are in place already.
        database.execute("CREATE TABLE nobody (name varchar PRIMARY KEY)")
        database.execute("ALTER TABLE loops_secret ADD FOREIGN KEY (name) REFERENCES nobody INITIALLY DEFERRED")
        assert "Nothing was restored" in copy.cli("restore", BACKUPS[-1], check=False).stderr
        assert database.execute("SELECT count(*) FROM receipts_receipt").fetchone() == (0,)
        assert (copy.home / "keys/root.key").read_text() == key and not (copy.home / "mirrors").exists()

        database.execute("DROP TABLE nobody CASCADE")
        copy.cli("restore", BACKUPS[-1])
        with zipfile.ZipFile(BACKUPS[-1]) as archive:
            original = archive.extract("looptower.sqlite3", tmp_path)
        with closing(sqlite3.connect(original)) as old:
            bulk = "SELECT bundle, zipped_patch FROM loops_artifactcontent ORDER BY artifact_id"
            assert database.execute(bulk).fetchall() == old.execute(bulk).fetchall()
            for times in ("SELECT changed_at FROM loops_secret", "SELECT created_at FROM accounts_token"):
                then = datetime.fromisoformat(old.execute(times).fetchone()[0]).replace(tzinfo=UTC)
                assert database.execute(times).fetchone() == (then,)

    with Installation(tmp_path / "second", env={"DATABASE_URL": url}) as second:
        assert "already has data (loops" in second.cli("restore", BACKUPS[-1], check=False).stderr
    assert "pg_dump" in copy.cli("backup", tmp_path / "backup", check=False).stderr
