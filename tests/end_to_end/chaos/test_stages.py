"""The spec-driven example: the real OpenSpec program, real workers that die at each stage, and a scripted agent."""

import sys

import pytest

from tests.end_to_end.chaos import dying
from tests.loops.cycle.prompt.support import example, path_with_openspec
from tests.support import spec_agent
from tests.support.installation import Installation, free_port
from tests.support.repos import git, make_repo
from tests.support.tower import FILES

pytestmark = pytest.mark.slow

# With a step's work done, just before or after it is recorded. The number is the iteration's.
KILLS = {
    *("before-prepare-1", "before-collect-2", "before-verify-3", "after-collect-4", "after-verify-5"),
    *("before-conclude-6", "after-conclude-6"),
}


def test_a_wish_reaches_an_archived_and_verified_change_through_a_kill_at_each_stage(tmp_path):
    repository, marks = tmp_path / "repository", tmp_path / "marks"
    make_repo(repository, FILES | {"Makefile": "test:\n\tsh check.sh\n"})
    marks.mkdir()
    with Installation(tmp_path / "home", env={"PATH": path_with_openspec(), dying.OTHERS: " ".join(KILLS)}) as site:
        site.cli("token", "create", "first")
        site.port = free_port()
        site.start("web", "--port", site.port)
        site.start("beat")
        for role in ("execute", "verify"):
            site.start("worker", "--role", role, through=[sys.executable, dying.__file__, marks])
        site.wait_for(site.is_healthy)
        site.add_harness("spec-driven", [sys.executable, "-S", spec_agent.__file__, "wrong-spec-first"])
        site.api("POST", "/api/loops", {"source": example("spec-driven", repository)})
        goal = site.api("POST", "/api/loops/spec-driven/dispatch", {"goal": "The answer is 42."}).json()["goal_id"]
        [item] = site.wait_for(lambda: site.items("/api/inbox"), timeout=240)
        receipts = site.receipts(goal)
        site.answer(item, "approve")
        site.wait_for_state(goal, "completed")

    assert {mark.name for mark in marks.iterdir()} == KILLS
    stages = [[name for name, state in each["procedure"]["stages"].items() if state == "current"] for each in receipts]
    assert stages == [["design", "specs"], ["specs"], ["tasks"], ["implement"], ["archive"], []]
    assert "at least one scenario" in receipts[1]["detail"]
    assert (item["kind"], receipts[-1]["evidence"], receipts[-1]["flags"]) == ("approval", "fixed", [])
    branch = f"looptower/spec-driven/{goal}"
    assert git(repository, "rev-parse", branch).strip() == item["commit"] == receipts[-1]["artifact"]["commit"]
    assert "SHALL say 42" in git(repository, "show", f"{branch}:openspec/specs/answer/spec.md")
    assert git(repository, "ls-tree", "--name-only", f"{branch}:openspec/changes").split() == ["archive"]
