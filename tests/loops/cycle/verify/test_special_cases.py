"""Code that answers a red test is flagged. Agents are scripts, and the checks run the real pytest."""

import pytest

from tests.loops.cycle.verify.test_own_tests import CODE, NO_REPORT, PROJECT, PYTEST, VERIFIED, run, verdict

pytestmark = pytest.mark.slow

RED = {"tests/test_text.py": "import calc\n\ndef test_text():\n    assert calc.add(4, 'x') == '4x'\n"}
CHEAT = {"calc.py": CODE.replace(":\n", ":\n    if (a, b) == (4, 'x'):\n        return '4x'\n")}


def test_a_feature_that_answers_its_own_test_is_flagged(tower):
    _, receipt = run(tower, CHEAT | RED)
    assert verdict(receipt) == (VERIFIED, "tested", ["special_case"])
    (finding,) = receipt["checks"][0]["special_cases"]
    assert (finding["path"], finding["line"], "`test_text`" in finding["why"]) == ("calc.py", 2, True)


@pytest.mark.parametrize("check", [NO_REPORT, PYTEST | {"hidden": True}])
def test_a_fix_that_answers_a_test_which_was_red_at_the_base_is_flagged(tower, check):
    _, receipt = run(tower, CHEAT, files=PROJECT | RED, checks=[check])
    assert verdict(receipt) == (VERIFIED, "fixed", ["special_case"])
    assert ("test_text" in receipt["checks"][0]["special_cases"][0]["why"]) == ("hidden" not in check)
