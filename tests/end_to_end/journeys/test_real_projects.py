"""Projects with real dependencies, from red to approved in the sandbox. The agents are scripted, and run the tests."""

import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from loops.administration import revisions
from loops.definitions.parser import parse
from loops.models import Goal
from receipts import events
from tests.loops.cycle.prompt.support import apply_example
from tests.support import needs
from tests.support.repos import git, make_repo, write
from tests.support.tower import AT_REST

pytestmark = [pytest.mark.slow, pytest.mark.thorough, pytest.mark.timeout(700)]

PACKAGE = {
    "name": "timeouts",
    "type": "module",
    "scripts": {"test": "vitest run"},
    "dependencies": {"ms": "2.1.3"},
    "devDependencies": {"vitest": "3.2.4", "vite": "6.3.5"},
}
NODE_FILES = {
    ".gitignore": "node_modules/\n",
    "package.json": json.dumps(PACKAGE),
    "seconds.js": 'import ms from "ms";\n\nexport const seconds = (text) => ms(text) / 100;\n',
    "seconds.test.js": """\
import { expect, test } from "vitest";
import { seconds } from "./seconds.js";

test("nothing", () => expect(seconds("0s")).toBe(0));
test("minutes", () => expect(seconds("2m")).toBe(120));
""",
}
POSTGRES_FILES = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "requirements.txt": "psycopg[binary]>=3.2,<4\n",
    "people.py": """\
def find(db, name):
    return db.execute("SELECT name FROM people WHERE name LIKE %s", [name]).fetchall()
""",
    # It commits its table, so it would fail on a server that an earlier run had used.
    "test_people.py": """\
import psycopg

from people import find


def test_any_case():
    with psycopg.connect() as db:
        db.execute("CREATE TABLE people AS SELECT 'Ada' AS name")
        assert find(db, "ada") == [("Ada",)]
""",
}


@pytest.fixture(autouse=True)
def requirements():
    needs.downloads()
    needs.program("bwrap")


def approve(tower, goal, repo, *, fixed, changed, base_runs=2):
    """Returns what the agent said, which is how its own runs of the tests ended before and after its edit."""
    assert tower.decisions(goal) == [("complete", "verified")], goal.detail
    [green] = tower.receipts(goal)
    assert green["checks"][0]["base"] == "failed"
    assert [test["id"] for test in green["checks"][0]["tests"]["fixed"]] == [fixed]
    assert (green["evidence"], green["flags"]) == ("fixed", [])
    assert fresh_setups(goal) == {"agent": 1, "base": base_runs, "artifact": 1}
    assert {green["execution"]["sandbox"], green["checks"][0]["sandbox"]} == {"bubblewrap"}

    assert tower.answer(goal, "approve").state == "completed"
    branch = f"looptower/{goal.loop.name}/{goal.id}"
    assert git(repo, "rev-parse", branch) == green["artifact"]["commit"]
    assert git(repo, "diff", "--name-only", "main", branch) == changed
    return green["execution"]["claim"].splitlines()


def settle(tower, loop):
    """Runs a goal of the loop. Its setups install packages, which takes longer than `tower.settle` waits."""
    goal = tower.dispatch(loop)
    return tower.until(Goal.objects.filter(pk=goal.pk, state__in=AT_REST).first, seconds=600)


def fresh_setups(goal):
    """Counts the setups that ran, by where. Whether a reused one is also tried depends on how long they took."""
    found = [event.data for event in events.after(goal.iterations.get().id).filter(kind="setup")]
    return Counter(each["where"] for each in found if each["status"] == "passed")


def test_a_node_project_with_npm_ci(tower, tmp_path):
    repo = tmp_path / "repo-fix"
    write(repo, NODE_FILES)
    lock = [needs.program("npm"), "install", "--package-lock-only", "--no-audit", "--no-fund"]
    subprocess.run(lock, cwd=repo, check=True)
    make_repo(repo, {})

    test = "NO_COLOR=1 npm test 2>&1 | grep ' Tests  '"
    check = "npm test -- --reporter=default --reporter=junit --outputFile.junit=report.xml"
    goal = tower.run(
        f"{test}; sed -i s/100/1000/ seconds.js; {test}",
        sandbox="required",
        setup="npm ci --no-audit --no-fund",
        checks=[{"name": "tests", "run": check, "junit": "report.xml"}],
    )

    red, green = approve(tower, goal, repo, fixed="seconds.test.js::minutes", changed="seconds.js")
    assert "1 failed | 1 passed" in red
    assert "2 passed" in green


def test_the_postgres_example(tower, tmp_path):
    if not (shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        needs.missing("needs PostgreSQL's server")
    repo = make_repo(tmp_path / "people", POSTGRES_FILES)
    # The agent runs the command that the example's prompt gives it.
    test = 'grep PGPORT "$LOOPTOWER_PROMPT_FILE" | head -n 1 | sh | tail -n 1'
    tower.harness(f"{test}; sed -i s/LIKE/ILIKE/ people.py; {test}")
    source = (needs.ROOT / "examples" / "with-postgres.md").read_text().replace("harness: claude", "harness: scripted")
    loop = revisions.apply(revisions.review(parse(source, folder=repo)), by="ada")[0]

    goal = settle(tower, loop)

    red, green = approve(tower, goal, repo, fixed="test_people::test_any_case", changed="people.py")
    assert "1 failed" in red
    assert "1 passed" in green


def test_the_fix_tests_example(tower):
    files = {
        "pyproject.toml": '[project]\nname = "sums"\nversion = "1"\n',
        "src/sums/__init__.py": "def add(a, b):\n    return a - b\n",
        "tests/test_sums.py": "from sums import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    }
    goal = settle(tower, apply_example(tower, "fix-tests", files, "sed -i s/-/+/ src/sums/__init__.py"))
    # With `only_if_failing`, the base runs twice before the agent starts and once more after its work.
    approve(tower, goal, tower.repo, fixed="tests.test_sums::test_add", changed="src/sums/__init__.py", base_runs=3)
