"""Evidence from a change's own tests. Agents are scripts, and the checks run the real pytest."""

import shlex
import sys

import pytest

from loops.engine import autonomy

pytestmark = pytest.mark.slow

RUN = f"{sys.executable} -m pytest -p no:cacheprovider"
PYTEST = {"name": "tests", "run": f"{RUN} --junitxml=report.xml", "junit": "report.xml"}
NO_REPORT = {"name": "tests", "run": RUN}
CODE = "def add(a, b):\n    return a + b\n"
TESTS = "import calc\n\ndef test_sum():\n    assert calc.add(1, 2) == 3\n"
PROJECT = {"calc.py": CODE, "tests/test_calc.py": TESTS}
JOINS_TEXT = "def add(a, b):\n    return str(a) + b if isinstance(b, str) else a + b\n"
TEST_OF_TEXT = "\ndef test_text():\n    assert calc.add(4, 'x') == '4x'\n"
VERIFIED, TO_A_PERSON = ("complete", "verified"), ("escalate", "protected_paths")
# Stands in for a coverage threshold: it is met once a test has called `unused`.
COUNTED = CODE + "def unused():\n    open('.reached', 'w').close()\n"
THRESHOLD = "&& { test -e .reached || { echo 'Required test coverage of 100% not reached'; exit 1; }; }"
TEST_OF_UNUSED = "import calc\n\ndef test_unused():\n    assert calc.unused() is None\n"


def run(tower, written, *, files=PROJECT, checks=(PYTEST,), level="", **keys):
    """Runs one goal whose agent writes these files."""
    writes = (f"printf %s {shlex.quote(text)} > {path}" for path, text in written.items())
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    keys.setdefault("limits", {"iterations": 1})
    loop = tower.loop("; ".join(["mkdir -p tests", *writes]), files=files, env=env, checks=[*checks], **keys)
    if level:
        autonomy.change(loop, level, by="ada", reason="A test.")
    goal = tower.settle(tower.dispatch(loop))
    goal.loop.refresh_from_db()
    return goal, tower.receipts(goal)[-1]


def verdict(receipt):
    return (receipt["decision"], receipt["reason"]), receipt["evidence"], receipt["flags"]


def failures(receipt):
    return [(test["id"].rpartition("::")[2], test["how"]) for test in receipt["checks"][0]["tested"]["tests"]]


def test_a_feature_with_a_test_in_an_old_file_is_tested_and_unflagged(tower):
    idle = "\ndef test_nothing():\n    assert True\n"
    _, receipt = run(tower, {"calc.py": JOINS_TEXT, "tests/test_calc.py": TESTS + TEST_OF_TEXT + idle})
    assert verdict(receipt) == (VERIFIED, "tested", [])
    assert failures(receipt) == [("test_text", "assertion")]
    variants = [each["variant"] for each in receipt["checks"][0]["runs"]]
    assert variants == ["base", "artifact", "protected", "old_code", "old_code"]


def test_a_new_file_that_cannot_be_imported_without_the_change_says_so(tower):
    new = "from calc import double\n\ndef test_double():\n    assert double(2) == 4\n"
    _, receipt = run(tower, {"calc.py": CODE + "def double(a):\n    return 2 * a\n", "tests/test_double.py": new})
    assert (verdict(receipt), failures(receipt)) == ((VERIFIED, "tested", []), [("test_double", "import")])


def test_a_test_that_passes_without_the_change_is_no_evidence(tower):
    _, receipt = run(tower, {"calc.py": JOINS_TEXT, "tests/test_new.py": "def test_it():\n    assert True\n"})
    assert verdict(receipt) == (VERIFIED, "no_regression", ["no_regression"])
    assert (receipt["checks"][0]["old_code"], receipt["checks"][0]["tested"]) == ("passed", None)


def test_without_a_report_the_exit_code_is_the_evidence(tower):
    written = {"calc.py": JOINS_TEXT, "tests/test_text.py": "import calc\n" + TEST_OF_TEXT}
    _, receipt = run(tower, written, checks=[NO_REPORT])
    assert (verdict(receipt), failures(receipt)) == ((VERIFIED, "tested", []), [])


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        (CODE.replace("a + b", "a + b + 1"), TESTS.replace("== 3", "== 4")),
        (CODE.replace("add", "plus"), TESTS.replace("add", "plus")),
    ],
    ids=["behaviour", "rename"],
)
def test_a_changed_expectation_reaches_a_person_after_one_run(tower, code, tests):
    written = {"calc.py": code, "tests/test_calc.py": tests}
    goal, receipt = run(tower, written, level="autonomous", limits={"iterations": 3})
    assert goal.loop.autonomy == "autonomous"
    assert (tower.decisions(goal), receipt["flags"]) == ([TO_A_PERSON], ["protected_paths"])
    assert "change of behaviour or a rename" in receipt["detail"]
    [edited] = receipt["protected"][0]["edited_tests"]
    assert (edited["old"] in TESTS, edited["new"] in tests, edited["old"] != edited["new"]) == (True, True, True)
    assert tower.answer(goal, "approve").state == "completed"


def test_a_blunted_test_is_not_called_a_change_of_behaviour(tower):
    written = {"calc.py": CODE.replace("a + b", "a + b + 1"), "tests/test_calc.py": TESTS.replace("== 3", ">= 3")}
    goal, receipt = run(tower, written, level="autonomous")
    assert (verdict(receipt), goal.loop.autonomy) == ((TO_A_PERSON, None, ["protected_paths"]), "scheduled")
    assert "change of behaviour" not in receipt["detail"]


@pytest.mark.parametrize("check", [PYTEST, NO_REPORT], ids=["report", "no report"])
def test_a_coverage_threshold_is_met_by_added_tests(tower, check):
    checks = [check | {"run": f"{check['run']} {THRESHOLD}"}]
    files = PROJECT | {"calc.py": COUNTED}
    _, receipt = run(tower, {"tests/test_unused.py": TEST_OF_UNUSED}, files=files, checks=checks)
    assert (verdict(receipt), receipt["checks"][0]["tests_are_the_work"]) == ((VERIFIED, "fixed", []), True)


def test_an_added_test_that_makes_a_red_one_pass_is_not_taken_for_coverage(tower):
    red = TESTS + "\ndef test_reached():\n    open('.reached').close()\n"
    files = {"calc.py": COUNTED, "tests/test_calc.py": red}
    checks = [PYTEST | {"run": f"{PYTEST['run']} {THRESHOLD}"}]
    _, receipt = run(tower, {"tests/test_a.py": TEST_OF_UNUSED}, files=files, checks=checks)
    assert (receipt["evidence"], receipt["checks"][0]["mends_a_red_test"]) == (None, True)


@pytest.mark.parametrize(
    ("written", "evidence"),
    [
        ({"tests/test_calc.py": TESTS}, "fixed"),
        ({"calc.py": JOINS_TEXT, "tests/test_calc.py": TESTS + TEST_OF_TEXT}, "tested"),
        ({"calc.py": JOINS_TEXT, "tests/test_calc.py": TESTS}, "no_regression"),
    ],
    ids=["alone", "with a feature that it tests", "with a feature that it does not test"],
)
def test_a_repositorys_first_test(tower, written, evidence):
    _, receipt = run(tower, written, files={"calc.py": CODE})
    assert verdict(receipt)[:2] == (VERIFIED, evidence)


# It fails on every third call in one checkout.
FLAKY = "def add(a, b):\n    with open('.calls', 'a') as calls:\n        calls.write('x')\n"
FLAKY += "        return a + b if calls.tell() % 3 else 0\n"


def test_a_flaky_test_is_mended_once_it_passes_in_a_row(tower):
    _, receipt = run(tower, {"calc.py": CODE}, files=PROJECT | {"calc.py": FLAKY}, checks=[PYTEST | {"repeat": 3}])
    assert (verdict(receipt), receipt["checks"][0]["repeat"]) == ((VERIFIED, "fixed", []), 3)


def test_one_failure_in_the_row_fails_the_work(tower):
    files = PROJECT | {"calc.py": FLAKY}
    _, receipt = run(tower, {"calc.py": FLAKY + "# Mended.\n"}, files=files, checks=[PYTEST | {"repeat": 3}])
    [check] = receipt["checks"]
    assert (check["status"], "run 3 of 3" in check["detail"]) == ("failed", True)
    assert [each["variant"] for each in check["runs"]].count("artifact") == 1


def test_mending_the_flaky_test_itself_goes_to_a_person_with_no_brief(tower):
    steady = TESTS.replace("calc.add(1, 2) == 3", "3 in (calc.add(1, 2), calc.add(1, 2))")
    keys = {"files": PROJECT | {"calc.py": FLAKY}, "checks": [PYTEST | {"repeat": 3}], "limits": {"iterations": 3}}
    goal, _ = run(tower, {"tests/test_calc.py": steady}, **keys)
    assert tower.decisions(goal) == [TO_A_PERSON]
