"""What it takes to be verified. Agents are scripts, and the checks run the real pytest."""

import sys

import pytest

from loops.cycle.verify import records
from loops.cycle.verify.replay import replay
from loops.errors import Refused
from tests.support.repos import commit, git, make_repo
from tests.support.tower import FIX

pytestmark = pytest.mark.slow

PYTEST = {"name": "tests", "run": f"{sys.executable} -m pytest --junitxml=report.xml", "junit": "report.xml"}
PROJECT = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": "from calc import add\n\ndef test_zero():\n    assert add(0, 0) == 0\n\n"
    "def test_sum():\n    assert add(1, 2) == 3\n",
    "pyproject.toml": '[project]\nname = "calc"\ndependencies = []\n',
}
MEND = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak"
EXPECT_LESS = "sed -i.bak 's/== 3/== -1/' tests/test_calc.py; rm tests/*.bak"
FAILED, VERIFIED = ("continue", "checks_failed"), ("complete", "verified")


def python(tower, *scripts, files=PROJECT, **keys):
    keys.setdefault("checks", [PYTEST])
    return tower.run(*scripts, files=files, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, **keys)


def verdict(tower, goal):
    last = tower.receipts(goal)[-1]
    return last["decision"], last["evidence"], last["flags"]


def ids(receipt, group):
    return [test["id"].rpartition("::")[2] for test in receipt["checks"][0]["tests"][group]]


def test_a_fix_with_a_new_test_and_a_new_dependency_is_unflagged(tower):
    more = "echo 'def test_more(): pass' > tests/test_more.py; echo 'requires-python = \">=3\"' >> pyproject.toml"
    goal = python(tower, f"{MEND}; {more}; sed -i.bak 's/\\[\\]/[\"six\"]/' pyproject.toml; rm *.bak; {PYTEST['run']}")
    [receipt] = tower.receipts(goal)
    assert verdict(tower, goal) == ("complete", "fixed", [])
    assert (ids(receipt, "fixed"), ids(receipt, "added")) == (["test_sum"], ["test_more"])
    assert [run["variant"] for run in receipt["checks"][0]["runs"]] == ["base", "base", "artifact", "protected"]
    assert [file["path"] for file in goal.artifact.files] == ["calc.py", "pyproject.toml", "tests/test_more.py"]
    assert {run["output_digest"] for run in receipt["checks"][0]["runs"]} == set(
        records.outputs(goal.iterations.get(), receipt["checks"])
    )


def test_mending_an_import_is_unflagged(tower):
    goal = python(tower, "echo 'def add(a, b): return a + b' > calc.py", files=PROJECT | {"calc.py": "import nothing"})
    assert verdict(tower, goal) == ("complete", "fixed", [])


def test_a_test_that_the_source_skips_has_failed_and_the_brief_names_it(tower):
    goal = python(
        tower,
        "echo 'import pytest\ndef add(a, b): return 0 if a == 0 else pytest.skip()' > calc.py",
        "echo 'def add(a, b): return a + b' > calc.py",
    )
    assert (tower.decisions(goal), ids(tower.receipts(goal)[0], "skipped")) == ([FAILED, VERIFIED], ["test_sum"])
    assert "skipped, though it ran at the start: tests.test_calc::test_sum" in tower.prompts(goal)[1]


def test_a_committed_report_is_no_evidence(tower):
    stale = '<testsuite><testcase classname="a" name="b"/></testsuite>'
    goal = python(
        tower, "echo 'import os; os._exit(0)' > calc.py", files=PROJECT | {"report.xml": stale}, limits={"repeats": 1}
    )
    [check] = tower.receipts(goal)[0]["checks"]
    assert (check["status"], check["exit_code"], "report.xml" in check["detail"]) == ("failed", 0, True)


def test_a_changed_expectation_goes_to_a_person_with_both_results(tower):
    goal = python(tower, EXPECT_LESS)
    assert tower.decisions(goal) == [FAILED, ("escalate", "protected_paths")]
    assert "put back" in tower.prompts(goal)[1]
    last = tower.receipts(goal)[-1]
    assert (last["checks"][0]["as_committed"], last["checks"][0]["protected"], last["flags"]) == (
        "passed",
        "failed",
        ["protected_paths"],
    )
    assert tower.item(goal).kind == "blocked"
    assert tower.answer(goal, "approve").state == "completed"
    assert git(tower.repo, "rev-parse", f"looptower/fix/{goal.id}") == last["artifact"]["commit"]


@pytest.mark.parametrize(
    ("words", "keys", "decision"),
    [
        ("BLOCKED: The test is wrong.", {}, ("escalate", "protected_paths")),
        ("Done.", {"allow_protected_changes": True}, VERIFIED),
    ],
)
def test_protected_changes_reach_a_person_at_once_if_asked_for(tower, words, keys, decision):
    goal = tower.run(f"echo true > check.sh; echo {words}", **keys)
    assert (tower.decisions(goal), "protected_paths" in verdict(tower, goal)[2]) == ([decision], True)


def test_a_plain_blocker_cannot_be_approved(tower):
    with pytest.raises(Refused, match="not approve"):
        tower.answer(tower.run("echo x > x; echo BLOCKED: Help."), "approve")


def test_a_real_fix_beside_an_edited_test_completes_with_a_flag(tower):
    assert verdict(tower, tower.run(f"{FIX}; echo '# note' >> check.sh")) == ("complete", "fixed", ["protected_paths"])


@pytest.mark.parametrize(("script", "evidence"), [(MEND, "fixed"), ("echo x > notes.txt", "no_regression")])
def test_failures_from_the_base_can_be_tolerated(tower, script, evidence):
    files = PROJECT | {"tests/test_old.py": "def test_old():\n    assert False\n"}
    goal = python(tower, script, files=files, checks=[PYTEST | {"tolerate_existing": True}])
    assert verdict(tower, goal)[:2] == ("complete", evidence)
    assert "flaky" not in verdict(tower, goal)[2]
    assert "test_old" in ids(tower.receipts(goal)[0], "already_failing")


@pytest.mark.parametrize("reruns", [1, 0])
def test_failing_and_then_passing_on_one_tree_is_flaky(tower, reruns):
    seen = tower.folder / "seen"
    check = {"name": "tests", "run": f"sh check.sh && {{ test -e {seen} || ! touch {seen}; }}", "reruns": reruns}
    goal = tower.run(FIX, checks=[check])
    assert (tower.decisions(goal), verdict(tower, goal)[2]) == ([VERIFIED], ["flaky"])
    runs = [run for each in tower.receipts(goal) for run in each["checks"][0]["runs"] if run["variant"] == "artifact"]
    assert [run["status"] for run in runs] == ["failed", "passed"]


@pytest.mark.parametrize("command", ["echo riddle; false", "riddle"])
def test_a_hidden_check_gives_only_its_name(tower, command):
    goal = tower.run(FIX, checks=[{"name": "held-out", "run": command, "hidden": True}], limits={"repeats": 2})
    if goal.state == "escalated":
        tower.loop(
            FIX, checks=[{"name": "held-out", "run": "echo riddle; false", "hidden": True}], limits={"repeats": 2}
        )
        tower.answer(goal, "continue")
    assert "held-out" in tower.prompts(goal)[1]
    assert "riddle" not in "".join(tower.prompts(goal))


def test_what_checks_write_stays_out_of_the_commit(tower):
    check = "mkdir -p out; date > 'out/log [1]'; sh check.sh"
    goal = tower.run(f"{FIX}; {check}; echo mine > out/notes", checks=[{"name": "tests", "run": check}])
    assert [file["path"] for file in goal.artifact.files] == ["answer.txt", "out/notes"]
    assert tower.decisions(goal) == [VERIFIED]


def test_a_submodule_is_pinned_and_a_nested_repository_becomes_files(tower):
    library = make_repo(tower.folder / "library", {"value": "42\n"})
    tower.source(files={"answer.txt": "41\n"})
    git(tower.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    commit(tower.repo, {})
    commit(library, {"value": "0\n"})
    checks = [{"name": "tests", "run": "cmp answer.txt lib/value"}]
    scripts = ["cp lib/value answer.txt", "echo 41 > lib/value", f"{FIX}; git init -q new; echo x > new/file"]
    goals = [tower.run(script, checks=checks) for script in scripts]
    assert [tower.decisions(goal) for goal in goals] == [[VERIFIED], [("escalate", "rail")], [VERIFIED]]
    assert [file["path"] for file in goals[2].artifact.files] == ["answer.txt", "new/file"]


def test_any_file_survives_both_passes_and_publishing(tower):
    odd = "printf '\\0\\377' > \"$(printf 'a\\nb \\377')\"; ln -s answer.txt link; "
    odd += "echo x > ./-x; chmod +x ./-x; mkdir tests; touch 'tests/é *'"
    checks = [{"name": "tests", "run": "sh check.sh && test -L link -a -x ./-x"}]
    goal = tower.answer(tower.run(f"{FIX}; {odd}", checks=checks), "approve")
    assert verdict(tower, goal) == ("complete", "fixed", [])
    assert len(git(tower.repo, "diff", "--name-only", "main", f"looptower/fix/{goal.id}").splitlines()) == 5


def test_a_replay_runs_the_receipts_own_checks_again(tower):
    switch = tower.folder / "off"
    goal = tower.run(
        "echo true > check.sh",
        f"git checkout -q check.sh; {FIX}",
        checks=[{"name": "tests", "run": f"sh check.sh && ! test -e {switch}"}],
    )
    tower.loop(FIX, checks=[{"name": "other", "run": "false"}])
    first, second = (receipt["id"] for receipt in tower.receipts(goal))
    assert [(each.name, each.now, each.differs) for each in replay(first) + replay(second)] == [
        ("tests", "failed", False),
        ("tests", "passed", False),
    ]
    switch.touch()
    assert [each.differs for each in replay(second)] == [True]
