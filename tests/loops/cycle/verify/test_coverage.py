"""Coverage of the changed lines, from a check's report to the receipt and the diff. Every agent here is a script."""

import re

import pytest
from django.urls import reverse

from loops.reporting.diffs import sources
from loops.reporting.diffs.sections import build_diff
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

# The report says that each line of a listed file ran, unless the line has the word "never".
MEASURE = """for file in calc.py big.py; do
  echo "SF:$PWD/$file"; awk '{ print "DA:" NR "," ($0 ~ /never/ ? 0 : 1) }' $file; echo end_of_record
done > coverage.lcov
"""
PROJECT = FILES | {"measure.sh": MEASURE, "calc.py": "old = 'never'\nkept = 1\n", "big.py": ""}
CHECK = {"name": "tests", "run": "sh measure.sh; sh check.sh", "coverage": "coverage.lcov"}
EDIT = "printf 'new = 1\\nnever = 2\\n' >> calc.py; echo 'x = 1' > other.py; seq 600 > big.py; echo never >> big.py"


def not_run(response):
    return re.findall(r'<tr class="added" id="([^"]*)" data-not-run>', response.content.decode())


def test_lines_that_no_test_ran_are_in_the_receipt_and_marked_wherever_the_diff_is_shown(tower, client):
    test = "mkdir tests; echo 'x = 1' > tests/test_x.py"
    goal = tower.run(f"{EDIT}; {test}; {FIX}; sh measure.sh", files=PROJECT, checks=[CHECK])
    [receipt] = tower.receipts(goal)
    assert (receipt["decision"], receipt["flags"], receipt["artifact"]["left_out"]) == ("complete", [], [])
    assert "coverage.lcov" not in [file["path"] for file in goal.artifact.files]
    files = [
        {"path": "big.py", "covered": [[1, 600]], "missed": [[601, 601]]},
        {"path": "calc.py", "covered": [[3, 3]], "missed": [[4, 4]]},
    ]
    expected = {"covered": 601, "missed": 2, "files": files, "not_measured": ["other.py"], "fault": ""}
    assert receipt["checks"][0]["coverage"] == expected

    client.force_login(tower.user())
    for url in (tower.item(goal).get_absolute_url(), reverse("goal-changes", args=[goal.id])):
        response = client.get(url)
        assert not_run(response) == ["file-2-L4"]
        titles = re.findall(r'<summary><code class="path">(.*?)</code>(.*?)</summary>', response.text, re.DOTALL)
        tags = {path: re.findall(r">([^<>]*(?:run|measured))<", rest) for path, rest in titles if path.endswith("py")}
        assert tags == {
            "big.py": ["1 of 601 lines not run"],
            "calc.py": ["1 of 2 lines not run"],
            "other.py": ["not measured"],
            "tests/test_x.py": [],
        }
    later = client.get(reverse("artifact-lines", args=[goal.artifact.pk, 1]), headers={"HX-Request": "true"})
    assert not_run(later) == ["file-1-L601"]
    diff = build_diff(sources.from_base(goal.artifact), {})
    assert (diff.link_to("calc.py", 4), diff.link_to("nothing.py", 1)) == ("#file-2-L4", "")
    address, _, anchor = diff.link_to("big.py", 601).partition("#")
    assert not_run(client.get(address)) == [anchor]


def test_a_committed_report_is_not_believed_and_a_missing_one_fails_nothing(tower, client):
    files = PROJECT | {"coverage.lcov": "SF:calc.py\nDA:3,1\nend_of_record\n"}
    edit = "echo 'new = 1  # pragma: no cover' >> calc.py"
    goal = tower.run(f"{edit}; {FIX}", files=files, checks=[CHECK | {"run": "sh check.sh"}])
    [receipt] = tower.receipts(goal)
    [check], fault = receipt["checks"], "The check wrote no coverage report at coverage.lcov."
    assert check["status"] == "passed"
    assert check["coverage"] == {"covered": 0, "missed": 0, "files": [], "not_measured": ["calc.py"], "fault": fault}
    assert [(each["path"], each["flagged"]) for each in receipt["protected"]] == [("calc.py", True)]
    client.force_login(tower.user())
    assert fault in client.get(reverse("goal-changes", args=[goal.id])).text


def test_a_hidden_checks_coverage_reaches_no_brief(tower):
    goal = tower.run(EDIT, FIX, files=PROJECT, checks=[CHECK | {"hidden": True}])
    assert tower.receipts(goal)[0]["checks"][0]["coverage"]["missed"] == 2
    assert not re.search(r"\b601\b.*(run|ran|cover)|big\.py:601|not measured|no test ran", tower.prompts(goal)[1])
