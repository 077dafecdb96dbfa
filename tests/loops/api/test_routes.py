"""The API, on the real controller with scripted agents."""

import pytest

from loops.models import Goal, LoopRevision
from tests.support.repos import git
from tests.support.tower import FIX

pytestmark = pytest.mark.portable


def test_a_goal_goes_from_a_definition_to_a_branch(tower, tmp_path):
    api = tower.api()
    agent = {"kind": "command", "command": ["sh", "-c", FIX]}
    assert api.put("/api/harnesses/scripted", agent).status_code == 200
    loop = api.post("/api/loops", {"source": tower.source()}).json()
    assert loop.items() >= {"name": "fix", "revision": 1, "autonomy": "manual", "paused": False}.items()

    started = api.post("/api/loops/fix/dispatch")
    assert started.status_code == 202
    goal = tower.settle(Goal(pk=started.json()["goal_id"]))
    [item] = api.get(f"/api/inbox?goal={goal.id}").json()["items"]
    [receipt] = api.get(f"/api/goals/{goal.id}/receipts").json()["items"]
    assert (item["kind"], item["commit"]) == ("approval", receipt["artifact"]["commit"])

    iteration = f"/api/iterations/{receipt['iteration']['id']}"
    events = api.get(f"{iteration}/events").json()["items"]
    assert [event["position"] for event in events] == list(range(1, receipt["events"]["count"] + 1))
    assert api.get(f"{iteration}/events?after=1&limit=2").json()["items"] == events[1:3]
    (tmp_path / "patch").write_bytes(api.get(f"{iteration}/patch").content)
    git(tower.repo, "apply", "--index", tmp_path / "patch")
    assert git(tower.repo, "write-tree") == receipt["artifact"]["tree"]

    answer = f"/api/inbox/{item['id']}/answer"
    assert api.post(answer, {"action": "continue", "version": item["version"]}).status_code == 409
    assert [api.post(answer, {"action": "approve", "version": item["version"]}).status_code for _ in "12"] == [200, 409]
    tower.settle(goal)
    assert api.get("/api/goals?loop=fix").json()["items"][0]["state"] == "completed"
    assert api.post(f"/api/goals/{goal.id}/cancel").status_code == 409


def test_an_idempotency_key_starts_one_goal(tower):
    tower.loop(FIX)
    api = tower.api("operator")
    ids = [api.post("/api/loops/fix/dispatch", headers={"Idempotency-Key": key}).json()["goal_id"] for key in "aab"]
    assert ids[0] == ids[1] != ids[2]
    assert api.post("/api/loops/fix/dispatch", {"goal": "Other."}, headers={"Idempotency-Key": "a"}).status_code == 409


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/loops/fix/dispatch", "{", 422, "not valid JSON"),
        ("/api/loops/fix/dispatch", {"gaol": "x"}, 422, "gaol"),
        ("/api/loops/fix/dispatch", {"goal": "a\0b"}, 422, "NUL"),
        ("/api/loops/fix/dispatch", {"goal": ""}, 422, "empty"),
        ("/api/loops/fix/dispatch", {"base": "mian"}, 422, "mian"),
        ("/api/loops/fix/dispatch", 2 * 1024 * 1024 + 1, 413, "2,097,152 bytes"),
        ("/api/loops/fix/dispatch", 17 * 1024 * 1024, 413, "16,777,216 bytes"),
        ("/api/loops/fax/dispatch", {}, 404, "Did you mean 'fix'"),
        ("/api/loops/f%00x/dispatch", {}, 422, "NUL"),
        ("/api/loops", {"source": "---\nnmae: x\n---"}, 422, "nmae"),
        ("/api/goals/none/revise", {"text": "x"}, 404, "no goal"),
        ("/api/inbox/99999999999999999999999/answer", {"action": "stop", "version": 1}, 404, "no inbox item"),
        ("/api/nothing", {}, 404, "no such route"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(tower, path, body, status, words):
    tower.loop(FIX)
    reply = tower.api().post(path, {"goal": "x" * body} if isinstance(body, int) else body)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.json()
    assert (Goal.objects.count(), LoopRevision.objects.count()) == (0, 1)


def test_a_definition_as_editors_save_it_is_the_same_revision(tower):
    tower.harness(FIX)
    api, clean = tower.api(), tower.source(body="{{ goal.text }}\n\nBe careful.\n")
    spaced = "\n\n" + clean.replace("\nharness:", "\n\n\nharness:") + "\n\n"
    for source in (clean, "\ufeff" + clean, clean.replace("\n", "\r\n"), spaced):
        assert api.post("/api/loops", {"source": source}).json()["revision"] == 1
    assert api.post("/api/loops", {"source": clean.replace("careful", "quick")}).json()["revision"] == 2


def test_health_names_what_is_missing(tower, client):
    reply = client.get("/healthz")
    assert (reply.status_code, reply.json()["missing"]) == (503, ["verify", "tick"])


def test_a_loop_that_moves_to_another_repository_says_so(tower):
    tower.loop(FIX)
    first, source = tower.repo, tower.source(name="other", harness="scripted-fix").replace('"other"', '"fix"')
    [warning] = tower.api().post("/api/loops", {"source": source}).json()["warnings"]
    assert f"was for {first}, and is now for {tower.repo}" in warning
