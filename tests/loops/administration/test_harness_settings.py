"""Saving and deleting harnesses and secrets through the API."""

import pytest

from harnesses.models import Harness
from loops.cycle.claim.claim import claim_due
from loops.definitions.pasted_keys import can_be_a_name
from loops.engine import autonomy
from loops.installation import secrets
from loops.models import Loop, Secret
from looptower import bootstrap, cli
from tests.support.tower import FIX

PATH = "/api/harnesses/scripted"
AGENT = {"kind": "command", "command": ["agent"]}
SERVER = {"kind": "uhp", "url": "https://agents.example.com"}
KEY = "sk-proj-Zx81kQ0pLm-4vTn7Yb2cRw9sHd6"
RANDOM = "q7Rk2-Xv9Lm4_Tz8Wn3Bc6Hy"
PEM = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIOnlyForThisTest\n-----END PRIVATE KEY-----"


@pytest.fixture
def api(tower):
    return tower.api()


@pytest.fixture
def trusted(tower, api):
    api.put(PATH, AGENT)
    autonomy.change(tower.loop(), "autonomous", by="ada", reason="A trial.")


@pytest.mark.parametrize("field", ["model", "harness_id"])
@pytest.mark.parametrize("typed", ["a\0", "a\ud800"], ids=["nul", "surrogate"])
def test_text_that_cannot_be_stored_is_refused(api, field, typed):
    refused = api.put(PATH, SERVER | {field: typed})
    assert refused.status_code == 422 and "UTF-8 text" in refused.json()["detail"]


def test_a_pasted_key_is_refused_in_every_field_and_not_repeated(api):
    secrets.store("stored", "correct-horse-battery")
    uuid = "3f2b8c1e-9a47-4d0b-b6e5-7c1d2a9e4f60"
    cases = [(key, AGENT | {"secrets": {"KEY": key}}) for key in (KEY, RANDOM, PEM, uuid, "correct-horse-battery")]
    cases += [(key, AGENT | {"env": {"MY_TOKEN": key}}) for key in (KEY, RANDOM, PEM, "correct-horse-battery")]
    cases += [(KEY, AGENT | wrong) for wrong in ({"secrets": {KEY: "stored"}}, {"env": {KEY: "a"}}, {"model": KEY})]
    cases += [(KEY, AGENT | {field: KEY}) for field in ("kind", "billing")]
    cases += [(KEY, SERVER | {"harness_id": KEY}), (KEY, SERVER | {"url": f"https://agents.example.com/{KEY}"})]
    cases += [(RANDOM, SERVER | {"secret": RANDOM}), (RANDOM, AGENT | {"command": ["agent", "--api-key", RANDOM]})]
    for key, body in cases:
        refused = api.put(PATH, body)
        assert refused.status_code == 422 and key[-12:] not in refused.text, body
    refused = api.put(f"/api/harnesses/{KEY}", AGENT)
    assert refused.status_code == 422 and KEY not in refused.text
    assert not Harness.objects.exists()


def test_a_key_that_an_earlier_version_took_in_env_is_masked_in_what_viewers_read(tower):
    tower.harness('echo 42 > answer.txt; echo "My key is $MY_TOKEN"', env={"MY_TOKEN": RANDOM})
    goal = tower.run()
    shown = tower.api("viewer").get(f"/api/goals/{goal.id}/receipts").text
    assert "My key is [redacted]" in shown and RANDOM not in shown


def test_ordinary_settings_are_not_taken_for_keys(api):
    settings = {
        "command": ["docker", "run", f"agent@sha256:{'3f2b8c1e' * 8}", "--key-file", "/etc/agent/0f3a9c27b1d84e65.pem"],
        "model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "env": {"OPENAI_API_KEY": "not-needed-for-ollama", "MAX_TOKENS": "32000", "RUN": "task-management-system-v2"},
        "secrets": {"KEY": "not-stored-yet"},
    }
    assert api.put(PATH, AGENT | settings).status_code == 200


@pytest.mark.parametrize(
    "name",
    [
        "k8s",
        "GitHubDeployToken",
        "ci-hook-1767016800",
        "ANTHROPIC_API_KEY",
        "myOpenAIKeyForProduction2",
        "gpt4o-eu-west-1-20260101",
        "team-a11y-i18n-e2e-token",
    ],
)
def test_names_that_people_choose_can_be_names(name):
    assert can_be_a_name(name)


@pytest.mark.parametrize(
    ("change", "demoted"),
    [
        ({"model": "other"}, ["fix"]),
        ({"env": {"ANTHROPIC_MODEL": "other"}}, ["fix"]),
        ({"secrets": {"ANTHROPIC_MODEL": "model"}}, ["fix"]),
        ({"writable": ["~/.agent"]}, ["fix"]),
        ({"hosts": ["llm.example.com"]}, ["fix"]),
        ({"capacity": 1, "billing": "flat"}, []),
        ({}, []),
    ],
)
def test_a_dry_run_says_what_the_change_then_demotes(api, trusted, change, demoted):
    before = api.get(PATH).json()
    assert api.put(f"{PATH}?dry_run=true", AGENT | change).json()["demoted"] == demoted
    assert api.get(PATH).json() == before and Loop.objects.get().autonomy == "autonomous"
    assert api.put(PATH, AGENT | change).json()["demoted"] == demoted
    assert Loop.objects.get().autonomy == ("scheduled" if demoted else "autonomous")


def test_a_version_that_is_no_longer_current_saves_nothing(api):
    version = api.put(PATH, AGENT).json()["version"]
    assert api.put(PATH, AGENT | {"model": "first", "version": version}).status_code == 200
    assert api.put(PATH, AGENT | {"model": "second", "version": version}).status_code == 409
    assert Harness.objects.get().model == "first"


def test_deleting_what_is_used_takes_a_confirmation(api, trusted):
    secrets.store("key", "a value")
    secrets.store("spare", "another value")
    Harness.objects.update(secrets={"KEY": "key"})
    assert api.delete("/api/secrets/spare").status_code == 204
    for path, named in (("/api/secrets/key", "the harness scripted"), (PATH, "demotes fix to scheduled")):
        refused = api.delete(path)
        assert refused.status_code == 409 and named in refused.text
        assert [api.delete(f"{path}?confirm=true").status_code for _ in range(2)] == [204, 404]
    assert not Secret.objects.exists() and Loop.objects.get().autonomy == "scheduled"


def test_a_harness_is_not_deleted_in_the_middle_of_an_iteration(api, tower):
    tower.harness(FIX)
    tower.dispatch(tower.loop())
    claim_due()
    refused = api.delete(f"{PATH}?confirm=true")
    assert refused.status_code == 409 and "in the middle of 1 iteration" in refused.text


@pytest.mark.parametrize("host", ["localhost", "open", "*.com", "a.example:0", "me:hunter2@a.example", "a b", ""])
def test_an_entry_that_is_no_host_is_refused(api, host):
    reply = api.put(PATH, AGENT | {"hosts": [host]})
    assert reply.status_code == 422 and "hosts" in reply.text and "hunter2" not in reply.text


def test_the_command_changes_the_hosts_and_asks_before_it_demotes(trusted, monkeypatch, capfd):
    monkeypatch.setattr(bootstrap, "open_database", lambda: None)
    hosts = ["harness", "hosts", PATH.rpartition("/")[2]]
    with pytest.raises(SystemExit):
        cli.main([*hosts, "--add", "a.example"], standalone_mode=False)
    assert "demotes fix" in capfd.readouterr().err
    cli.main([*hosts, "--add", "a.example", "--add", "localhost:11434", "--yes"], standalone_mode=False)
    cli.main([*hosts, "--remove", "a.example"], standalone_mode=False)
    assert capfd.readouterr().out.split() == ["a.example", "localhost:11434", "localhost:11434"]
    assert Loop.objects.get().autonomy == "scheduled"
