"""A loop's hosts, a goal's refused hosts, and the signs of a loop that is not contained. No host is contacted."""

import json

import pytest

from loops.engine import refused_hosts
from loops.models import Change, Execution, LoopHost, RefusedHost
from looptower import bootstrap
from looptower.cli import main
from tests.loops.views.reading import words
from tests.support.tower import FIX

HOSTS = "/api/loops/fix/hosts"


@pytest.fixture
def loop(tower):
    loop = tower.loop(FIX, sandbox="auto", network=["*.example.org"])
    LoopHost.objects.create(loop=loop, host="pkg.example.com")
    return loop


def changes():
    return list(Change.objects.filter(text__contains="the host").values_list("by", "text"))


def test_an_admin_prunes_restores_and_allows_on_the_loops_page(loop, visitor):
    admin = visitor("admin")
    assert "*.example.org Named in LOOP.md pkg.example.com Learned at the base" in words(admin.get("/loops/fix/"))

    def post(**fields):
        return words(admin.post("/loops/fix/hosts/", fields, follow=True))

    assert "pkg.example.com Pruned by admin" in post(prune="pkg.example.com")
    assert "pkg.example.com Learned at the base" in post(allow="pkg.example.com")
    assert "data.example.com Allowed by admin" in post(allow=" Data.Example.com:443 ")
    assert "10.0.0.1 is not a public host" in post(allow="10.0.0.1")
    assert changes() == [
        ("admin", "Pruned the host pkg.example.com."),
        ("admin", "Restored the host pkg.example.com."),
        ("admin", "Allowed the host data.example.com."),
    ]
    shown = words(visitor("operator").get("/loops/fix/"))
    assert "data.example.com" in shown and "Prune" not in shown


def test_the_api_changes_a_host_once_and_refuses_what_needs_the_loops_file(loop, tower):
    admin = tower.api()
    for _ in range(2):
        assert admin.post(HOSTS, {"host": "data.example.com:8443"}).json()["status"] == "allowed"
        assert admin.delete(f"{HOSTS}/pkg.example.com").json()["status"] == "pruned"
    statuses = {
        **dict.fromkeys(["localhost:5432", "127.0.0.1:80", "[fe80::1]", "192.168.0.9", "db.localhost"], 409),
        **dict.fromkeys(["", "*.example.com", "https://example.com/", "a b", "a\0b", "x" * 9999, "2130706433"], 422),
    }
    assert {host: admin.post(HOSTS, {"host": host}).status_code for host in statuses} == statuses
    assert [admin.delete(f"{HOSTS}/{host}").status_code for host in ("a.example.org", "new.example.com")] == [409, 404]
    listed = [(each["host"], each["changed_by"]) for each in tower.api("viewer").get(HOSTS).json()["items"]]
    assert listed == [("data.example.com:8443", "admin"), ("pkg.example.com", "admin")] and len(changes()) == 2

    tower.loop(FIX, sandbox="auto", network="none")
    assert "has `network: none`" in admin.post(HOSTS, {"host": "other.example.com"}).json()["detail"]


def test_the_command_makes_all_of_its_changes_or_none(loop, tower, monkeypatch, capfd):
    monkeypatch.setattr(bootstrap, "open_database", lambda: None)

    def hosts(*options):
        main(["hosts", "fix", *options], standalone_mode=False)
        return capfd.readouterr().out

    with pytest.raises(SystemExit):
        hosts("--allow", "a.example.com", "--prune", "typo.example.com")
    assert not changes()
    lines = hosts("--allow", "a.example.com", "--prune", "pkg.example.com").splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["*.example.org", "in"],
        ["a.example.com", "allowed"],
        ["pkg.example.com", "pruned"],
    ]
    as_json = json.loads(hosts("--json"))["items"]
    assert [each["status"] for each in as_json] == ["allowed", "pruned"]
    assert as_json[0].keys() == tower.api().get(HOSTS).json()["items"][0].keys()


def test_a_refused_host_is_offered_only_where_an_admin_can_allow_it(tower, approval, visitor):
    loop = tower.loop(FIX, sandbox="auto")
    # The proxy refuses a name that is on the list only if its address is not public.
    LoopHost.objects.create(loop=loop, host="inner.example.com", changed_at=loop.created_at)
    asked = ["stray.example.com", "localhost:6379", "10.0.0.1", "inner.example.com"]
    refused_hosts.record_of_run(approval.iteration.agent, asked[:3])
    agent = approval.iteration.agent
    agent.iteration.loop_revision = loop.revision
    refused_hosts.record_of_run(agent, asked[3:])
    refused_hosts.record(approval.iteration_id, RefusedHost.Source.CHECK, "tests", ["<b>.example.com"], ())

    items = tower.api("viewer").get(f"/api/goals/{approval.goal_id}/refused-hosts").json()["items"]
    assert {each["host"] for each in items if each["status"] == "refused"} == {"stray.example.com"}
    assert items[0]["asked_by"] == ["the check `tests`"] and len(items) == 5
    admin = visitor("admin")
    for url in (approval.get_absolute_url(), approval.goal.get_absolute_url()):
        page = admin.get(url).text
        assert page.count('name="allow"') == 1 and 'id="change-hosts"' in page and "<b>.example" not in page
        assert 'name="allow"' not in visitor("operator").get(url).text


def test_each_item_says_so_if_its_goal_has_no_sandbox(tower, approval, operator):
    def says_so():
        pages = ["No sandbox" in words(operator.get(url)) for url in ("/", approval.get_absolute_url())]
        return {*pages, tower.api().get("/api/inbox").json()["items"][0]["no_sandbox"]}

    assert says_so() == {True} and tower.receipts(approval.goal)[0]["execution"]["network"] == "open"
    # The work was done without one, whatever the loop says now.
    loop = tower.loop(FIX, sandbox="auto")
    approval.goal.iterations.update(loop_revision=loop.revision)
    assert says_so() == {True}
    Execution.objects.update(sandbox="bubblewrap")
    assert says_so() == {False}
    tower.loop(FIX, sandbox="none")
    assert says_so() == {True}


@pytest.mark.parametrize("network", ["open", "none", None])
def test_the_loops_page_warns_of_an_open_network(tower, operator, network):
    tower.loop(FIX, sandbox="auto", network=network)
    assert ("The network is open." in words(operator.get("/loops/fix/"))) == (network == "open")
