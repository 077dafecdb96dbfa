"""A whole installation, with its database, on a disk that an agent fills."""

import shutil

import pytest

from tests.looptower.commands.conftest import LOOP
from tests.support import disks
from tests.support.installation import Installation
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow


def test_an_ignored_log_stops_neither_the_workers_nor_a_cancel(tmp_path, prepared_home):
    home = tmp_path / "home"
    home.mkdir()
    flooding = LOOP.format(name="flood").replace("harness: scripted", "harness: flood")
    files = {"LOOP.md": LOOP.format(name="finish"), "FLOOD.md": flooding, ".gitignore": "*.log\n"}
    repo = make_repo(tmp_path / "repo", files)
    with (
        disks.tmpfs(home, "size=300m"),
        Installation(shutil.copytree(prepared_home[0], home, dirs_exist_ok=True)) as site,
    ):
        site.token = prepared_home[1]
        site.up()
        site.add_harness("flood", ["sh", "-c", "test -e half.txt || { touch half.txt; yes > debug.log; }; sleep 600"])
        for file in ("FLOOD.md", "LOOP.md"):
            site.cli("apply", file, cwd=repo)
        flood = site.api("POST", "/api/loops/flood/dispatch", {}).json()["goal_id"]
        assert site.wait_for(lambda: site.decisions(flood)) == [("continue", "machine_fault")]

        site.wait_for_state(site.api("POST", "/api/loops/finish/dispatch", {}).json()["goal_id"], "awaiting_approval")
        assert site.api("POST", f"/api/goals/{flood}/cancel").status == 200
        site.wait_for_state(flood, "stopped")
        assert "Starting another" not in site.output
