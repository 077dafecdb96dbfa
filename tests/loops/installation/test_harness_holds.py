"""A rate limit's hold ends early with a new key or command, or when a person asks."""

import pytest

from harnesses.models import Harness
from loops.installation import secrets
from loops.models import Change, Goal, Iteration
from looptower import bootstrap, cli
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

FIVE_DAYS = """echo '{"looptower": "rate_limited", "retry_after": 432000}'"""
RELEASE = "/api/harnesses/scripted/release"


@pytest.fixture
def agent(tower):
    """The settings of a harness that is turned away on its first run only."""
    secrets.store("key", "the-first-account")
    script = f"if mkdir {tower.folder}/limited; then {FIVE_DAYS}; else {FIX}; fi"
    fields = {"kind": "command", "command": ["sh", "-c", script], "secrets": {"KEY": "key"}}
    Harness.objects.create(name="scripted", **fields)
    return fields


@pytest.fixture
def waiting(tower, agent):
    """The goal that was turned away, and one that came later."""
    loop = tower.loop()
    return [tower.settle(tower.dispatch(loop, text), ["waiting"]) for text in ("First.", "Second.")]


def assert_released(tower, goals, record):
    assert Harness.objects.get().held_until is None
    assert list(Change.objects.filter(text__startswith="Ended its hold").values_list("by", "text")) == [record]
    assert [tower.settle(goal).state for goal in goals] == ["awaiting_approval"] * 2


def test_a_new_value_of_its_secret_ends_the_hold(tower, waiting):
    assert tower.api().put("/api/secrets/key", {"value": "the-second-account"}).status_code == 200
    assert_released(tower, waiting, ("Looptower", "Ended its hold, because the secret key has a new value."))


@pytest.mark.parametrize("field", ["command", "env", "secrets"])
def test_a_new_command_or_variable_ends_the_hold(tower, agent, waiting, field):
    secrets.store("other", "the-second-account")
    new = {"command": ["sh", "-c", FIX], "env": {"ACCOUNT": "second"}, "secrets": {"KEY": "other"}}
    assert tower.api().put("/api/harnesses/scripted", agent | {field: new[field]}).json()["held_until"] is None
    assert_released(tower, waiting, ("Looptower", f"Ended its hold, because its {field} changed."))


def test_other_changes_leave_the_hold(tower, agent, waiting):
    secrets.store("key", "the-first-account")
    secrets.store("other", "the-second-account")
    assert tower.api().put("/api/harnesses/scripted", agent | {"capacity": 9}).json()["held_until"]


def test_a_key_that_came_during_the_run_is_not_held_for_the_old_ones_limit(tower, agent):
    goal = tower.dispatch(tower.loop())
    tower.until(Iteration.objects.filter(step="settle").exists, skip=["settle"])
    secrets.store("key", "the-second-account")
    tower.until(Goal.objects.filter(state="awaiting_approval").exists, seconds=30)
    assert tower.decisions(goal) == [("retry", "rate_limited"), ("complete", "verified")]


def test_an_operator_ends_the_hold_through_the_api(tower, waiting):
    assert tower.api("viewer").post(RELEASE).status_code == 403
    api = tower.api("operator")
    assert api.post("/api/harnesses/nobody/release").status_code == 404
    assert [api.post(RELEASE).json() for _ in range(2)] == [
        {"name": "scripted", "was_held": was} for was in (True, False)
    ]
    assert_released(tower, waiting, ("operator", "Ended its hold."))


def test_an_operator_ends_the_hold_on_the_page(tower, waiting, client):
    client.force_login(tower.user("viewer"))
    assert "End the hold" not in client.get("/harnesses/scripted/").text
    assert client.post("/harnesses/scripted/release/").status_code == 403
    client.force_login(tower.user("operator"))
    assert "End the hold" in client.get("/harnesses/scripted/").text
    assert "Ended the hold on scripted." in client.post("/harnesses/scripted/release/", follow=True).text
    assert_released(tower, waiting, ("operator", "Ended its hold."))


def test_the_command_ends_the_hold(tower, waiting, monkeypatch, capfd):
    monkeypatch.setattr(bootstrap, "open_database", lambda: None)
    monkeypatch.setenv("LOGNAME", "ada")
    cli.main(["harness", "release", "scripted"], standalone_mode=False)
    assert capfd.readouterr().out.endswith("Ended the hold on scripted.\n")
    assert_released(tower, waiting, ("ada", "Ended its hold."))


def test_refused_credentials_are_not_released_but_answered(tower):
    tower.harness("""echo '{"looptower": "credentials_refused"}'""")
    tower.run()
    refusal = tower.api("operator").post(RELEASE)
    assert (refusal.status_code, "answer the harness's inbox item" in refusal.json()["detail"]) == (409, True)
