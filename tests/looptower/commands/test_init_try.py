"""`looptower init --try` runs a file's setup and checks, and stores nothing."""

import pytest

from tests.looptower.commands.test_commands import rows
from tests.support.repos import make_repo, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("working_sandbox")]

LOOP = """---
name: shop
repository: .
harness: absent
setup: {setup}
checks:
  - {{name: unit, run: "{run}", junit: report.xml}}
---
Work.
"""
REPORT = '<testsuite><testcase name="good"/><testcase name="bad"><failure/></testcase></testsuite>'


def test_a_new_file_in_a_subfolder_is_tried_on_what_is_committed(fresh, tmp_path):
    repo = make_repo(tmp_path / "shop", {"cart/Makefile": "test:\n\tgrep 42 answer\n", "cart/answer": "42\n"})
    write(repo, {"cart/answer": "41\n"})

    said = fresh.cli("init", "--try", "cart", cwd=repo).stdout

    assert "Wrote cart/LOOP.md" in said
    assert "make: passed" in said
    assert rows(fresh, "SELECT id FROM loops_loop UNION SELECT id FROM loops_checkresult") == []


@pytest.mark.parametrize(
    ("setup", "run", "exit_code", "lines"),
    [
        ("echo no such package; exit 7", "true", 1, ["Setup exited with 7", "    no such package"]),
        ("echo", "echo no database; exit 2", 1, ["    no database", "No test could run in unit"]),
        ("cp saved made", "cp made report.xml; echo 1 != 2; exit 1", 3, ["2 tests (1 passed, 1 failed)", "    1 != 2"]),
    ],
)
def test_an_existing_file_is_tried_and_its_failure_shown(setup, run, exit_code, lines, site, tmp_path):
    repo = make_repo(tmp_path / "tried", {"saved": REPORT})
    write(repo, {"LOOP.md": LOOP.format(setup=setup, run=run)})

    done = site.cli("init", "--try", cwd=repo, check=False)

    assert done.returncode == exit_code, done.stdout + done.stderr
    assert [line for line in lines if line not in done.stdout] == []
