"""Real workers are killed just before and just after each write to a test double. The agent is a script."""

import sys
from contextlib import suppress

import psutil
import pytest

from tests.end_to_end.chaos import dying
from tests.loops.triggers.queues.support import Services
from tests.support.installation import Installation, free_port

pytestmark = pytest.mark.slow

AGENT = "echo 42 > answer.txt; echo $LOOPTOWER_ITERATION > round"
ON_GITHUB = {"push", "open_pull", "describe", "set_status"}
WRITES = {"mark", "comment", "edit_comment"} | ON_GITHUB


@pytest.mark.parametrize(
    ("kind", "its_own"), [("github", "unmark"), pytest.param("linear", "link", marks=pytest.mark.thorough)]
)
def test_no_kill_around_a_write_doubles_it(kind, its_own, tmp_path):
    # With every mark there, `dying` only starts a killed worker again, and quickly.
    (marks := tmp_path / "marks").mkdir()
    for name in dying.KILLS:
        (marks / name).touch()
    with Services(kind) as team, Installation(tmp_path / "home", env={"LOOPTOWER_RETRY_WAIT": "0.1"}) as site:
        hub, github, killed = team.hub, team.github, set()
        for name, token in team.tokens.items():
            site.cli("secret", "set", name, stdin=token)
        site.port = free_port()
        site.start("web", "--port", site.port)
        site.start("beat")
        command = [sys.executable, dying.__file__, marks]
        workers = [site.start("worker", "--role", role, through=command) for role in ("execute", "verify")]
        site.wait_for(site.is_healthy)

        def kill_once(side):
            def kill(name):
                if (side, name) in killed:
                    return False
                killed.add((side, name))
                for process in (child for worker in workers for child in psutil.Process(worker.pid).children()):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                return True

            return kill

        for double in (hub, github, team.git):
            double.before_write, double.after_write = kill_once("before"), kill_once("after")
        site.add_harness("scripted", ["sh", "-c", AGENT])
        site.api("POST", "/api/loops", {"source": team.example(f"{kind}-issues", poll="1s")})
        site.api("POST", f"/api/loops/{kind}-issues/autonomy", {"level": "scheduled", "reason": "A test."})
        item = hub.add("Fix the answer")

        def approve():
            [asked] = site.wait_for(lambda: site.items("/api/inbox"))
            assert asked["kind"] == "approval"
            site.answer(asked, "approve")
            site.wait_for(lambda: any("Completed" in each and asked["commit"] in each for each in hub.comments(item)))
            site.wait_for(lambda: github.statuses.get(asked["commit"]))
            site.wait_for(lambda: hub.state(item) == "In Review" or hub.labels(item) == ["agent", "agent-done"])
            return asked["commit"]

        first = approve()
        github.review(github.pulls[0]["number"], "Once more.")
        second = approve()
        github.merge(github.pulls[0]["number"])
        site.wait_for(lambda: site.api("GET", f"/api/loops/{kind}-issues/autonomy").json()["record"]["merged"])

        assert killed == {(side, name) for side in ("before", "after") for name in WRITES | {its_own}}
        assert ([pull["sha"] for pull in github.pulls], len(hub.comments(item))) == ([second], 1)
        assert [len(github.statuses[commit]) for commit in (first, second)] == [1, 1]
        assert (team.git.writes, len(site.items("/api/goals"))) == (["push", "push"], 1)
        assert not any(token in each.output for token in team.tokens.values() for each in workers)
