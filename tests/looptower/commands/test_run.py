import re

import pytest

from tests.support.installation import free_port
from tests.support.repos import write

pytestmark = pytest.mark.slow


def test_run_starts_its_own_workers_and_its_exit_code_tells_the_verdict(site, repo):
    write(repo, {"LOOP.md": (repo / "LOOP.md").read_text() + "{{ goal.text }}\n", "draft.txt": "Not committed."})
    done = site.cli("run", cwd=repo)
    assert "uncommitted changes" in done.stderr
    assert "Iteration 1: complete (verified)" in done.stdout
    assert "Review and approve it in the inbox, after starting `looptower up`" in done.stdout
    assert site.processes() == []

    blocked = site.cli("run", repo / "LOOP.md", "--goal-file", "-", stdin="\ufeffblocked\r\n", check=False)
    assert blocked.returncode == 1
    assert "escalate (blocked)" in blocked.stdout
    assert "I need the key" in blocked.stdout
    assert not re.search("[\x07\x1b]", blocked.stdout)


def test_a_run_that_finishes_leaves_anothers_agent_working(site, repo, tmp_path):
    runs = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        runs.append(site.start("run", "--goal", f"hold {tmp_path / name}", cwd=repo))
        site.wait_for((tmp_path / name / "working").exists)

    refused = site.cli("up", "--port", free_port(), check=False)
    assert refused.returncode == 1
    assert f"`looptower run` (pid {runs[0].pid})" in refused.stderr

    for name, run in zip(("first", "second"), runs, strict=True):
        (tmp_path / name / "go").touch()
        assert run.wait(90) == 0, run.output
        assert "Iteration 1: complete" in run.output
    assert site.processes() == []


def test_ctrl_c_ends_a_run_and_stores_the_work(site, repo, tmp_path):
    run = site.start("run", "--goal", f"hold {tmp_path}", cwd=repo)
    site.wait_for((tmp_path / "working").exists)
    run.ctrl_c()
    assert run.wait(60) == 130
    assert "Ended 1 agent and stored the work" in run.output
    assert site.processes() == []


def test_waiting_with_no_worker_says_so(site, repo):
    site.cli("apply", repo / "LOOP.md")
    waiting = site.start("dispatch", "finish", "--wait")
    site.wait_for(lambda: "No worker is running" in waiting.output)
    waiting.ctrl_c()
    assert waiting.wait(30) == 130
    goal = re.search(r"Dispatched goal (\w+)", waiting.output)[1]
    assert f"Goal {goal} is still open" in waiting.output
