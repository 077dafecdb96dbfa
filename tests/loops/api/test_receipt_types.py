"""Real receipts fit the types in the OpenAPI document, and the API returns any receipt as it is stored."""

import json
import sqlite3
import sys
import zipfile
from contextlib import closing
from functools import cache
from pathlib import Path

import jsonschema_rs
import pytest

from looptower.api import api
from receipts import chain
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "looptower/backup/stored"
TESTS = {"name": "tests", "run": "sh check.sh"}


@cache
def validator(name):
    """Returns a validator for one of the document's schemas, which also refuses any key that is not declared."""
    components = json.loads(json.dumps(api.get_openapi_schema()["components"]))
    for schema in components["schemas"].values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    return jsonschema_rs.Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})


def assert_fit(receipts):
    assert receipts
    for receipt in receipts:
        errors = validator(f"{receipt['kind'].capitalize()}Receipt").iter_errors(receipt)
        assert [(error.instance_path, error.message) for error in errors] == []
        assert validator("ReceiptOut").is_valid(receipt)


def served(tower):
    """Returns the loop's receipts from the API, after checking that they fit the types."""
    receipts = tower.api().get("/api/loops/fix/receipts").json()["items"]
    assert_fit(receipts)
    return receipts


@pytest.mark.slow
def test_a_failure_a_rail_a_review_and_an_answer_fit(tower):
    tower.harness("echo VERDICT: pass", name="critic")
    goal = tower.run(
        "touch stray",
        f"rm stray; {FIX}",
        checks=[TESTS, {"name": "review", "reviewer": "critic"}],
        rails=[{"name": "scope", "paths": ["answer.txt"]}],
    )
    tower.answer(goal, "approve")
    failed, verified, answer = served(tower)
    assert [check["status"] for check in failed["checks"]] == ["failed", "not_run"]
    assert failed["rails"][0]["status"] == "blocked"
    assert (verified["reason"], verified["checks"][1]["status"]) == ("verified", "passed")
    assert answer["destination"]


@pytest.mark.slow
def test_protected_changes_and_groups_of_tests_fit(tower):
    check = {"name": "tests", "run": f"{sys.executable} -m pytest --junitxml=report.xml", "junit": "report.xml"}
    files = FILES | {"test_it.py": "def test_it():\n    assert False\n"}
    tower.run("sed -i s/False/True/ test_it.py", files=files, checks=[check], limits={"iterations": 1})
    [receipt] = served(tower)
    assert receipt["protected"][0]["path"] == "test_it.py"
    assert receipt["checks"][0]["tests"]["already_failing"]


@pytest.mark.slow
def test_a_report_and_a_change_of_autonomy_fit(tower):
    tower.run('echo Done > "$LOOPTOWER_REPORT_FILE"', output="report", checks=[{"name": "any", "run": "true"}])
    tower.api().post("/api/loops/fix/autonomy", {"level": "scheduled", "reason": "It is only a report."})
    report, autonomy = served(tower)
    assert report["artifact"]["report"]
    assert autonomy["to"] == "scheduled"


def test_the_receipts_of_the_first_release_fit(tmp_path):
    with zipfile.ZipFile(STORED / "0.1.0.zip") as archive:
        path = archive.extract("looptower.sqlite3", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        assert_fit([json.loads(text) for [text] in database.execute("SELECT text FROM receipts_receipt")])


def test_a_receipt_that_does_not_fit_is_returned_as_it_is_stored(tower):
    loop = tower.loop(FIX)
    goal = tower.dispatch(loop)
    facts = {"unknown": {"key": [1, 1.0, None]}, "checks": [{"status": "new"}], "counted": "1"}
    receipt = chain.append(loop.chain, kind="iteration", subject="other", goal=goal.id, facts=facts)
    assert not validator("ReceiptOut").is_valid(receipt.body)
    client = tower.api()
    replies = [client.get(f"/api/receipts/{receipt.id}").json()]
    for path in ("/api/receipts", "/api/loops/fix/receipts", f"/api/goals/{goal.id}/receipts"):
        replies += client.get(path).json()["items"]
    assert [json.dumps(reply, separators=(",", ":")) for reply in replies] == [receipt.text] * 4
