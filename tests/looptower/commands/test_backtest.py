import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.repos import commit, git, make_repo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("working_sandbox")]

UNITTEST = f"{sys.executable} -B -m unittest discover -s tests -t ."
HEADER = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n"


def case(name, expression, expected):
    return f"    def test_{name}(self):\n        self.assertEqual(calc.{expression}, {expected})\n\n"


DOUBLE, HALF = "def double(n):\n    return n + n\n", "\n\ndef half(n):\n    return n / 2\n"
TESTS = HEADER + case("double", "double(2)", 4)
FEATURE = {"calc.py": DOUBLE + HALF, "tests/test_calc.py": TESTS + case("half", "half(9)", 4.5)}


@pytest.fixture
def project(tmp_path):
    return make_repo(tmp_path / "project", {"calc.py": DOUBLE, "tests/__init__.py": "", "tests/test_calc.py": TESTS})


def loop_file(project, run=UNITTEST, more=""):
    """Writes a LOOP.md beside the project, for a harness that does not exist."""
    file = project.with_name("LOOP.md")
    checks = f"checks:\n  - name: tests\n    run: {json.dumps(run)}\n"
    file.write_text(f"---\nname: calc\nrepository: {project}\nharness: absent\ngoal: Work.\n{checks}{more}---\n")
    return file


def backtest(site, file, *options):
    done = site.cli("backtest", file, "--json", *options, check=False, env={"LOOPTOWER_RETRY_WAIT": "0"})
    return done, json.loads(done.stdout)


def stored(site):
    with closing(sqlite3.connect(site.home / "looptower.sqlite3")) as database:
        rows = [*database.iterdump()]
    return rows, sorted(path.name for path in site.home.iterdir() if path.is_dir())


def test_each_commit_gets_the_outcome_of_a_goal_and_nothing_is_stored(site, project):
    git(project, "checkout", "-qb", "topic")
    commit(project, {"calc.py": FEATURE["calc.py"]})
    commit(project, FEATURE)
    git(project, "checkout", "-q", "main")
    git(project, "merge", "-q", "--no-ff", "topic", "-m", "Add \x1b[31mhalf\x07")
    commit(project, {}, "Nothing")
    commit(project, {"README": "Sums.\n"}, "Describe")
    rounded = {"calc.py": DOUBLE + HALF.replace("/", "//"), "tests/test_calc.py": TESTS + case("half", "half(9)", 4)}
    commit(project, rounded, "Round down")
    commit(project, {"calc.py": DOUBLE}, "Break")
    file = loop_file(project, more="  - {name: review, reviewer: absent, criteria: It is good.}\n")
    before = stored(site)

    done, report = backtest(site, file)

    found = [(each["outcome"], each["evidence"], each["reason"], each["as_committed"]) for each in report["commits"]]
    assert found == [
        ("verified", "tested", "verified", True),
        ("flagged", "no_regression", "verified", True),
        ("person", None, "protected_paths", True),
        ("refused", None, "checks_failed", False),
    ]
    assert [each["changes_code"] for each in report["commits"]] == [True, False, True, True]
    assert [each["shares_base_run"] for each in report["commits"]] == [False, True, True, True]
    assert report["left_out"] == {"empty": 1, "no_parent": 1}
    assert report["totals"]["verified"] == {"commits": 1, "by": {"tested": 1}}
    assert "Add half  [tested]" in done.stderr
    assert "no reviewer is asked" in done.stderr
    assert done.returncode == 3
    assert stored(site) == before


def test_tests_first_starts_from_a_red_test(site, project):
    feature = commit(project, FEATURE)
    commit(project, {"calc.py": "# Sums.\n" + FEATURE["calc.py"]})
    commit(project, {"README": "Sums.\n"})
    commit(project, {"calc.py": ""})

    done, report = backtest(site, loop_file(project), "--tests-first", "--source-only", "--until=HEAD~1", "--commits=1")

    [judged] = report["commits"]
    assert (judged["commit"], judged["outcome"], judged["evidence"]) == (feature, "verified", "fixed")
    assert report["left_out"] == {"no_source": 1, "no_tests": 1}
    assert done.returncode == 0


def test_diff_rails_apply_in_a_shallow_clone_and_a_run_that_reads_the_base_is_not_shared(site, project, tmp_path):
    for files in (FEATURE, {"README": "Sums.\n"}, {"calc.py": ""}):
        commit(project, files)
    git(tmp_path, "clone", "-q", "--depth=3", f"file://{project}", "shallow")
    rails = "rails:\n  - {name: code, paths: ['*.py']}\n  - {name: small, max_changed_lines: 3, on_block: escalate}\n"

    _, report = backtest(site, loop_file(tmp_path / "shallow", 'test -n "$LOOPTOWER_BASE"', rails))

    found = [(each["outcome"], each["rails"][0]["name"], each["shares_base_run"]) for each in report["commits"]]
    assert found == [("refused", "code", False), ("person", "small", False)]
    assert report["left_out"] == {"no_parent": 1}


def test_a_failing_setup_is_shown_with_its_output(site, project):
    commit(project, FEATURE)

    done, report = backtest(site, loop_file(project, more="setup: echo no such package; exit 9\n"))

    assert [each["outcome"] for each in report["commits"]] == ["not_judged"]
    assert done.stderr.index("No test can run") < done.stderr.index("no such package") < done.stderr.index("not judged")
    assert "mend `setup`" in report["advice"][0]
    assert done.returncode == 1


def test_ctrl_c_ends_the_check_and_prints_the_results_so_far(site, project):
    commit(project, {"README": "Sums.\n"}, "Describe")
    commit(project, {"hang": ""}, "Hang")
    before = stored(site)
    process = site.start("backtest", loop_file(project, "test ! -e hang || sleep 600"))

    def sleepers():
        with suppress(psutil.Error):
            return [each for each in psutil.Process(process.pid).children(recursive=True) if each.name() == "sleep"]

    site.wait_for(sleepers)
    running = sleepers()
    process.ctrl_c()

    assert process.wait(30) == 130
    assert "Describe" in process.output
    assert "Interrupted after 1 of 2 commits." in process.output
    assert not psutil.wait_procs(running, timeout=5)[1]
    assert stored(site) == before


def test_a_terminal_gets_a_progress_bar(site, project):
    made = commit(project, FEATURE)
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        command = [site.executable, "backtest", loop_file(project, "true")]
        done = subprocess.run(command, env=site.env, stdout=subprocess.PIPE, stderr=theirs, text=True, check=True)
        os.close(theirs)
        shown = terminal.read(4096).decode()

    assert f"Judging {made[:8]}  [---" in shown
    assert shown.endswith("\r\x1b[K")
    assert "\x1b" not in done.stdout


def test_an_unknown_revision_is_refused(site, project):
    done = site.cli("backtest", loop_file(project), "--until", "main~5", check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert "names no commit" in done.stderr
    assert not [*site.home.glob("replay-*")]
