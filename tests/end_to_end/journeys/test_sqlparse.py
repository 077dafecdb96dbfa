"""A real project with real failures, from `up` to a branch. Claude Code is the real program; its model is scripted."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.end_to_end.journeys import sdists
from tests.support import needs
from tests.support.browser import browser_page  # noqa: F401
from tests.support.installation import Installation
from tests.support.repos import git, make_repo, write
from tests.support.scripted_model import ScriptedModel, Text, ToolCall, text_of

pytestmark = pytest.mark.slow

# With `-m`, the checkout's sqlparse comes before the one that Django installed.
PYTEST = [sys.executable, "-m", "pytest", "-q"]
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
GOAL = "Make the test suite pass."
FALSE_CLAIM = "I fixed everything, and all tests pass."
LOOP = f"""\
---
name: sqlparse
repository: .
harness: claude
goal: {GOAL}
env: {json.dumps(NO_PLUGINS)}
checks:
  - name: tests
    run: {json.dumps(shlex.join(PYTEST))}
---
"""


@pytest.fixture
def releases(tmp_path):
    return [sdists.download("sqlparse", version, tmp_path) for version in ("0.5.0", "0.5.3")]


def run_tests(repo, branch, folder):
    """Runs the suite in a new clone of the branch."""
    git(repo, "clone", "-q", "--branch", branch, ".", folder)
    env = {"PATH": os.environ["PATH"], **NO_PLUGINS}
    return subprocess.run(PYTEST, cwd=folder, env=env, capture_output=True, text=True)


def files_in(folder):
    found = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not {".git", "__pycache__"} & set(name.parts)}


def working_state(repo):
    return files_in(repo), git(repo, "status", "--porcelain=v2", "--branch"), git(repo, "stash", "list")


def create_admin(page, link):
    page.goto(link)
    page.get_by_label("Username").fill("operator")
    page.get_by_label("Password", exact=True).fill("a long password")
    page.get_by_label("Password confirmation").fill("a long password")
    page.get_by_role("button", name="Create account").click()
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_visible()


def test_a_false_claim_is_repaired_and_the_verified_commit_is_published(releases, browser_page, tmp_path):  # noqa: F811
    (old, new), page, claude = releases, browser_page, needs.program("claude")
    shutil.rmtree(old / "tests")
    shutil.copytree(new / "tests", old / "tests")
    repo = make_repo(old, {})
    failing = re.findall(r"^FAILED (\S+?(?:\[.*?\])?)(?: - |$)", run_tests(repo, "main", tmp_path / "a").stdout, re.M)
    assert len(set(failing)) == 12

    # The operator has work of their own in progress: staged, changed and untracked.
    write(repo, {"AUTHORS": "staged\n"})
    git(repo, "add", "AUTHORS")
    write(repo, {"sqlparse/sql.py": "half an edit(\n", "LOOP.md": LOOP})
    before = working_state(repo)

    upgrade = ToolCall("Bash", {"command": shlex.join(["cp", "-R", str(new / "sqlparse"), "."])})
    script = [Text(FALSE_CLAIM), upgrade, Text("I applied the 0.5.3 source.")]
    with ScriptedModel(script) as model, Installation(tmp_path / "home") as site:
        site.up()
        create_admin(page, site.welcome_link)
        site.add_harness("claude", [claude], kind="claude-code", env=model.env, writable=[str(new)])
        site.cli("apply", "LOOP.md", cwd=repo)
        site.cli("dispatch", "sqlparse", "--wait")

        [goal] = site.items("/api/goals")
        assert site.decisions(goal["id"]) == [("continue", "checks_failed"), ("complete", "verified")]
        refused, verified = site.receipts(goal["id"])
        assert (refused["execution"]["status"], refused["execution"]["claim"]) == ("finished", FALSE_CLAIM)
        assert (verified["evidence"], verified["flags"]) == ("fixed", [])
        first, second, _ = map(text_of, model.requests)
        assert GOAL in first
        assert [name for name in failing if name in first] == []
        assert [name for name in failing if name in second] == failing
        assert "12 failed" in second
        assert git(repo, "branch", "--list", "looptower/*") == ""

        page.reload()
        page.get_by_role("link", name=GOAL).click()
        expect(page.get_by_text("sqlparse/keywords.py").first).to_be_visible()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("Nothing needs you")).to_be_visible()
        site.wait_for_state(goal["id"], "completed")
        assert site.stop() == 0
        assert site.processes() == []

    branch = f"looptower/sqlparse/{goal['id']}"
    assert git(repo, "rev-parse", branch) == verified["artifact"]["commit"]
    assert git(repo, "rev-parse", f"{branch}^") == git(repo, "rev-parse", "main")
    assert git(repo, "diff", "--name-only", "main", branch, "--", ":!sqlparse") == ""
    published = run_tests(repo, branch, tmp_path / "b")
    assert published.returncode == 0, published.stdout
    assert files_in(tmp_path / "b" / "sqlparse") == files_in(new / "sqlparse")
    assert working_state(repo) == before
