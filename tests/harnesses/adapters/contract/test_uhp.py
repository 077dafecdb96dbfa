"""The UHP client against a test double: lost replies, crashes, capabilities, and patches that cannot be trusted."""

import json
import os
import signal
from pathlib import Path

import jsonschema
import psutil
import pytest

from harnesses.adapters.uhp import client
from harnesses.models import Harness
from harnesses.protocol import run_folder
from loops.engine import executions
from loops.goals import goal_actions
from loops.models import Execution
from tests.harnesses.support import living, wait_for
from tests.support import needs
from tests.support.scripted_model import HttpError, Shell, Text
from tests.support.tower import FILES
from tests.support.uhp_server import TOKEN, Dropped, UhpServer

pytestmark = pytest.mark.slow

SCHEMAS = needs.ROOT.parent / "shared/data/uhp"
FIX, DONE = Shell("echo 42 > answer.txt"), Text("Fixed it.")
VERIFIED, UNCERTAIN = ("complete", "verified"), ("escalate", "uncertain")


def drop():
    raise Dropped


def kill_runner(tower):
    [folder] = (tower.folder / "home/executions").iterdir()
    for process in psutil.process_iter(["cwd"]):
        if process.info["cwd"] == str(folder):
            os.kill(process.pid, signal.SIGKILL)
    raise Dropped


def gates(tower):
    return {gate["name"]: gate for gate in tower.api().post("/api/loops/fix/preflight").json()["gates"]}


@pytest.mark.parametrize("point", ["before", "after", "poll"])
@pytest.mark.parametrize("fault", ["the connection", "the runner"])
def test_whatever_is_lost_at_any_point_there_is_one_task(tower, agents, point, fault):
    server = agents.add("uhp", FIX, DONE)
    server.hooks[point] = drop if fault == "the connection" else lambda: kill_runner(tower)
    goal = tower.dispatch(tower.loop(harness="agent"))
    tower.until(lambda: not server.hooks)
    tower.restart()
    goal = tower.settle(goal)
    assert (tower.decisions(goal), len(server.tasks)) == ([VERIFIED], 1)
    # A task that was accepted is found by reading. One that never arrived is sent again, to the byte.
    assert (len(server.posts), len(set(server.posts))) == (2 if point == "before" else 1, 1)
    [receipt] = tower.receipts(goal)
    assert receipt["execution"]["reconciled"] == (point != "poll" or fault == "the runner")
    assert (receipt["execution"]["model"], receipt["usage"]["tokens"]) == ("gpt-5", 320)


def test_without_a_listing_the_key_finds_the_task(tower, agents):
    server = agents.add("uhp", FIX, DONE, without=["session_listing"])
    server.hooks["after"] = drop
    assert tower.decisions(tower.run(harness="agent")) == [VERIFIED]
    assert (len(server.posts), len(set(server.posts)), len(server.tasks)) == (2, 1, 1)


@pytest.mark.parametrize("point", ["before", "after"])
def test_with_no_safe_way_to_find_it_a_person_is_asked_and_nothing_is_sent_again(tower, agents, point):
    server = agents.add("uhp", FIX, DONE, without=["session_listing", "idempotency"])
    server.hooks[point] = drop
    goal = tower.run(harness="agent")
    assert (tower.decisions(goal), tower.item(goal).kind, len(server.posts)) == ([UNCERTAIN], "uncertain", 1)
    assert tower.receipts(goal)[0]["usage"]["cost"] is None


def test_a_key_that_the_server_may_have_forgotten_is_not_replayed(tower, agents):
    def an_hour_passes_while_the_runner_is_dead():
        [record] = (tower.folder / "home/executions").glob(f"*/{run_folder.TASK}")
        run_folder.write(record, run_folder.read(record) | {"sent_at": run_folder.read(record)["sent_at"] - 3600})
        pids = [pid for pid, _ in wait_for(lambda: run_folder.read(record.with_name(run_folder.PROCESSES)))]
        try:
            kill_runner(tower)
        finally:
            # The client outlives its runner for a moment, and for it no hour has passed.
            wait_for(lambda: not living(pids))

    server = agents.add("uhp", FIX, DONE, without=["session_listing"])
    server.hooks["after"] = an_hour_passes_while_the_runner_is_dead
    assert (tower.decisions(tower.run(harness="agent")), len(server.posts)) == ([UNCERTAIN], 1)


def test_a_task_that_the_server_has_lost_is_uncertain(tower, agents):
    server = agents.add("uhp", FIX, DONE)
    server.hooks["poll"] = server.tasks.clear
    goal = tower.run(harness="agent")
    assert (tower.decisions(goal), len(server.posts)) == ([UNCERTAIN], 1)
    assert "can no longer be read" in tower.item(goal).detail


def test_a_cancel_while_the_runner_is_dead_still_reaches_the_server(tower, agents):
    server = agents.add("uhp", Shell("sleep 600"), DONE)
    goal = tower.dispatch(tower.loop(harness="agent"))
    tower.until(lambda: server.tasks)
    with pytest.raises(Dropped):
        kill_runner(tower)
    goal_actions.cancel(goal.id, by="ada")
    assert tower.decisions(tower.settle(goal)) == [("stop", "cancelled")]
    assert [task["status"] for task in server.tasks.values()] == ["cancelled"]


def test_every_kind_of_change_comes_back_and_the_next_task_gets_it(tower, agents):
    changes = (
        "mkdir .github; printf '\\0\\1' > .github/ü.bin; git mv old.txt new.txt; chmod +x new.txt; ln -s new.txt link"
    )
    server = agents.add("uhp", Shell(changes), DONE, Shell("test -x link && echo 42 > answer.txt"), DONE)
    server.cites = False
    goal = tower.run(harness="agent", files=FILES | {"old.txt": "kept\n"}, setup="echo made > by-setup.txt")
    assert tower.decisions(goal) == [("continue", "checks_failed"), VERIFIED]
    found = {change["path"]: change["status"] for change in goal.artifact.files}
    assert found == {".github/ü.bin": "added", "answer.txt": "modified", "link": "added", "new.txt": "renamed"}
    kept = {path.name for run in Execution.objects.all() for path in executions.folder_of(run.id).iterdir()}
    assert not kept & {run_folder.BUNDLE, run_folder.REQUEST}


def test_a_missing_or_bad_patch_is_no_change_and_the_brief_says_why(tower, agents):
    bad = Shell("echo 'diff --git a/x b/x' > ../$(basename $PWD).patch")
    server = agents.add("uhp", FIX, DONE, bad, DONE, DONE)
    server.follows_instructions = False
    goal = tower.run(harness="agent")
    assert [change for each in goal.artifacts.all() for change in each.files] == []
    assert tower.decisions(goal)[:2] == [("continue", "checks_failed"), ("continue", "rail")]
    assert "none of its work came back" in tower.prompts(goal)[1]
    assert "The patch that came back was not used" in tower.prompts(goal)[2]


def test_a_reviewer_on_a_server_gets_the_commit(tower, agents):
    server = agents.add("uhp", Shell("cat answer.txt"), Text("VERDICT: pass"))
    checks = [{"name": "tests", "run": "sh check.sh"}, {"name": "review", "reviewer": "agent"}]
    assert tower.decisions(tower.run(FIX.command, checks=checks)) == [VERIFIED]
    assert next(iter(server.tasks.values()))["output"][1]["output"] == "42\n"


def test_preflight_names_what_the_server_lacks(tower, agents):
    server = agents.add("uhp", DONE, without=["files_input"])
    tower.loop(harness="agent", rails=[{"name": "safe", "deny_commands": "rm *"}])
    found = gates(tower)
    assert found["harness"]["detail"].endswith("UHP 2026-10-19.")
    assert found["capabilities"]["status"] == found["enforcement"]["status"] == "failed"
    assert "`files_input`" in found["capabilities"]["detail"] and "`safe`" in found["enforcement"]["detail"]
    server.capabilities |= {"files_input": True, "cancellation": False}
    assert "Without `cancellation`" in gates(tower)["capabilities"]["detail"]
    Harness.objects.update(harness_id="chrn_other")
    assert "404" in gates(tower)["login"]["detail"]
    server.versions = ["2031-01-01"]
    assert "speaks UHP 2031-01-01" in gates(tower)["harness"]["detail"]
    assert not server.posts


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (403, "insufficient_scope", "credentials_refused"),
        (429, "quota_exhausted", "credentials_refused"),
        (429, "a_new_code", "rate_limited"),
        (409, "session_busy", "unavailable"),
        (413, "file_too_large", "could_not_start"),
        (307, "moved", "could_not_start"),
    ],
)
def test_an_error_is_read_by_its_type_and_no_redirect_is_followed(status, code, cause):
    with UhpServer([HttpError(status, code, {"Retry-After": "7", "Location": "/elsewhere"})]) as double:
        server = client.Server(double.url, TOKEN)
        server.discover()
        with pytest.raises(client.Refusal) as refusal:
            server.post("responses", body=b"{}")
    assert (refusal.value.cause, refusal.value.retry_after, refusal.value.status) == (cause, 7, status)


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({}, "url: Give the server's address"),
        ({"url": "http://agents.example.com"}, "url: Use https"),
        ({"url": "https://user:token@agents.example.com"}, "url: Leave the login"),
        ({"url": "https://agents.example.com:x"}, "url: Give the server's address"),
        ({"url": "https://agents.example.com", "command": ["x"]}, "command: A harness of the kind uhp has no use"),
        ({"kind": "codex", "url": "https://agents.example.com"}, "url: A harness of the kind codex has no use"),
    ],
)
def test_a_bad_harness_is_refused(tower, fields, fault):
    response = tower.api().put("/api/harnesses/far", {"kind": "uhp"} | fields)
    assert (response.status_code, response.json()["detail"][: len(fault)]) == (422, fault)


def test_requests_and_the_double_follow_the_schemas(tower, agents):
    if not SCHEMAS.exists():
        pytest.skip("needs the UHP schemas, which are not part of the project")
    server = agents.add("uhp", Text("Not yet."), FIX, DONE)
    server.hooks["after"] = drop
    assert tower.decisions(tower.run(harness="agent", context="resume"))[-1] == VERIFIED
    Harness.objects.update(harness_id="chrn_other")
    gates(tower)
    names = {"Discovery", "Harness", "CreateResponseRequest", "Response", "SessionList", "ErrorEnvelope"}
    assert {name for name, _ in server.traffic} == names
    for version in ("2026-08-11", "2026-10-19"):
        definitions = json.loads(Path(SCHEMAS, f"uhp-{version}.schema.json").read_text())["$defs"]
        for name, body in server.traffic:
            jsonschema.Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"}).validate(body)
