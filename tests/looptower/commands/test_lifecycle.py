"""The commands that rename and archive a loop."""

import pytest

pytestmark = pytest.mark.slow


def test_rename_archive_and_unarchive(site, repo):
    site.cli("apply", repo / "LOOP.md")
    assert (
        f"Before you apply {repo / 'LOOP.md'} again, write `name: done`" in site.cli("rename", "finish", "done").stdout
    )
    assert "LOOP.md:2: The loop 'finish' was renamed" in site.cli("apply", repo / "LOOP.md", check=False).stderr

    site.cli("dispatch", "finish")
    assert "looptower archive done --cancel-goals" in site.cli("archive", "done", check=False).stderr
    assert "Cancelled the goal" in site.cli("archive", "done", "--cancel-goals").stdout
    assert "is archived" in site.cli("dispatch", "done", check=False).stderr
    assert site.cli("unarchive", "done").stdout == "done is in use, at the level manual.\n"
