"""The pages that list a loop's hosts, and those that a goal was refused. Agents are scripts."""

import pytest

from loops.administration import loop_hosts
from loops.engine import refused_hosts
from loops.models import LoopHost, RefusedHost
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


def test_hosts_are_listed_and_allowed_from_a_goal(tower, look_at, page_of, live_server):
    goal = tower.run("touch notes", limits={"iterations": 1})
    item, iteration = tower.item(goal), goal.iterations.get()
    loop = tower.loop(FIX, sandbox="auto", network=["*.example.org", "localhost:11434"])
    for host in ("pypi.org", "files.pythonhosted.org", "telemetry.example.com"):
        LoopHost.objects.create(loop=loop, host=host)
    loop_hosts.prune(loop, "telemetry.example.com", by="ada")
    loop_hosts.allow(loop, "docs.example.com", by="ada")
    refused_hosts.record(iteration.id, RefusedHost.Source.CHECK, "tests", ["data.example.com"], ())
    asked = ["docs.example.com", "localhost:6379", "telemetry.example.com", f"{'x' * 60}.{'y' * 60}.example.com"]
    refused_hosts.record(iteration.id, RefusedHost.Source.AGENT, "", asked, ["localhost:6379"])
    look_at(["", loop.get_absolute_url(), item.get_absolute_url(), goal.get_absolute_url()])

    page = page_of("admin", "ada")
    page.goto(f"{live_server.url}{goal.get_absolute_url()}")
    page.get_by_role("button", name="Allow data.example.com").click()
    page.get_by_text("Allowed data.example.com").wait_for()
    assert page.url.endswith(goal.get_absolute_url()) and loop.hosts.get(host="data.example.com").allowed_by == "ada"
