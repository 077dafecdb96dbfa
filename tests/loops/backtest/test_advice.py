import pytest

from loops.backtest.totals import advice
from loops.backtest.verdict import BaseProblem, Outcome, RailBlock, Verdict
from loops.definitions import parser
from loops.reasons import Reason

RED = {"name": "tests", "status": "failed", "base": "failed", "as_committed": "failed"}
CONFIG = {"path": "tox.ini", "flagged": True}


def advised(tmp_path, times, *, check="junit: report.xml", tests_first=False, **found):
    """Returns the advice for ten commits, of which `times` have these findings."""
    file = tmp_path / "LOOP.md"
    keys = f"name: a\nrepository: .\nharness: h\ngoal: g\nchecks: [{{name: tests, run: pytest, {check}}}]"
    file.write_text(f"---\n{keys}\n---\n")
    plain = ("c", "p", "s", Outcome.FLAGGED, "complete", Reason.VERIFIED, 1.0)
    verdicts = [Verdict(*plain, **found)] * times + [Verdict(*plain)] * (10 - times)
    return " ".join(advice(verdicts, parser.read(file).definition, tests_first=tests_first))


@pytest.mark.parametrize(
    ("least", "found", "words"),
    [
        (6, {"checks": [RED]}, "set `tolerate_existing`"),
        (6, {"base_problems": [BaseProblem("tests", "", "")]}, "mend `setup`"),
        (3, {"protected": [CONFIG]}, "tox.ini is flagged in 3 of 10"),
        (3, {"rails": [RailBlock("small", "repair", "")]}, "`small` blocks 3 of 10"),
        (1, {"checks": [{"name": "tests", "status": "flaky"}]}, "was flaky"),
        (1, {"checks": [{"name": "tests", "status": "failed", "timed_out": True}]}, "`timeout`"),
    ],
)
def test_advice_starts_at_its_threshold(tmp_path, least, found, words):
    assert advised(tmp_path, least - 1, **found) == ""
    assert words in advised(tmp_path, least, **found)


def test_a_missing_report_is_mentioned(tmp_path):
    assert "`junit`" in advised(tmp_path, 0, check="timeout: 1m")


def test_a_red_base_is_expected_with_tests_first(tmp_path):
    assert advised(tmp_path, 10, checks=[RED], tests_first=True) == ""


def test_nobody_is_advised_to_unprotect_tests(tmp_path):
    assert advised(tmp_path, 10, protected=[CONFIG | {"edited_tests": [{"name": "test_a"}]}]) == ""
