"""Making, renaming and archiving a loop through the pages. The real Claude Code program talks to a scripted model."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from loops.administration import archiving, renaming
from loops.installation import secrets
from loops.models import Goal, Loop
from tests.loops.triggers.support import SECRET
from tests.support import needs
from tests.support.repos import git, make_repo, write
from tests.support.scripted_model import ScriptedModel, Shell, Text
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow


@pytest.fixture
def claude_on_path(tmp_path, monkeypatch):
    """Ask for it before `tower`, whose worker records its PATH when it starts."""
    with ScriptedModel([Shell("echo 42 > answer.txt"), Text("Fixed it.")]) as model:
        link = tmp_path / "bin" / "claude"
        link.parent.mkdir()
        link.symlink_to(needs.program("claude"))
        # The user's own settings point Claude Code at the model, as they would at a company's gateway.
        variables = {name: value for name, value in model.env.items() if name.startswith("ANTHROPIC_")}
        write(model.home, {".claude/settings.json": json.dumps({"env": variables})})
        monkeypatch.setenv("HOME", str(model.home))
        monkeypatch.setenv("PATH", f"{link.parent}:{os.environ['PATH']}")
        yield


def test_an_empty_installation_leads_to_an_approved_goal_with_every_default(claude_on_path, tower, page_of, tmp_path):
    repo = make_repo(tmp_path / "shop", FILES | {"Makefile": "test:\n\tsh check.sh\n"})
    page = page_of("admin", "root")
    page.get_by_role("link", name="Add an agent").click()
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Add the harness").click()
    page.get_by_label("Repository", exact=True).fill(str(repo))
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_label("LOOP.md")).to_have_value(re.compile("run: make test"))
    page.get_by_role("button", name="Create and run a preflight").click()
    expect(page.get_by_role("heading", name="Start the first goal")).to_be_visible(timeout=60_000)

    page.reload()
    expect(page.get_by_role("heading", name="Preflight")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("button", name="Dispatch").click()
    page.wait_for_url("**/goals/**", timeout=60_000)
    goal = tower.settle(Goal.objects.get())
    assert tower.decisions(goal) == [("complete", "verified")]

    page.get_by_role("link", name="Inbox").click()
    page.get_by_role("link", name="Make the failing tests pass.").click()
    page.get_by_role("button", name="Approve and push").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    tower.settle(goal, ["completed"])
    assert git(repo, "show", f"looptower/shop/{goal.id}:answer.txt") == "42"
    assert Loop.objects.get().revision.number == 1


@pytest.mark.thorough
def test_the_pages_for_new_renamed_and_archived_loops(tower, look_at):
    secrets.store("hook", SECRET)
    triggers = [{"name": "ci", "webhook": "github", "secret": "hook"}, {"name": "nightly", "every": "1d"}]
    renaming.rename(tower.run(FIX, triggers=triggers).loop, "mend-ci", by="ada")
    archiving.archive(tower.loop(FIX, name="old", triggers=triggers), by="ada")
    paths = ["loops/mend-ci/settings/", "loops/mend-ci/preflight/", "new-loop/?example=fix-tests"]
    look_at([*paths, "loops/old/", "loops/old/triggers/", "loops/old/settings/"])
