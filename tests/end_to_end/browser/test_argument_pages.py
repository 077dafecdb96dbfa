"""The pages that argue the case for a change. Agents are scripts, and the checks run the real pytest."""

import pytest

from tests.loops.cycle.verify.test_own_tests import CODE, JOINS_TEXT, PYTEST, TEST_OF_TEXT, TESTS, run

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

DOUBLE = "\n\ndef double(a):\n    if a is None:\n        return 0\n    return 2 * a\n"
MORE_TESTS = (
    "\ndef test_double():\n    assert calc.double(2) == 4\n\ndef test_zero():\n    assert calc.add(0, 0) == 0\n"
)
LCOV = r"printf 'SF:calc.py\nDA:1,1\nDA:2,1\nDA:5,1\nDA:6,1\nDA:7,0\nDA:8,1\nend_of_record\n' > lcov.info"


def test_the_argument(tower, look_at):
    measured = PYTEST | {"run": f"{LCOV}; {PYTEST['run']}", "coverage": "lcov.info", "repeat": 2}
    written = {"calc.py": JOINS_TEXT + DOUBLE, "tests/test_calc.py": TESTS + TEST_OF_TEXT + MORE_TESTS}
    tested, receipt = run(tower, written, checks=[measured], name="tested", goal="Let add join text, and add double.")
    written = {"calc.py": CODE.replace("a + b", "a + b + 1"), "tests/test_calc.py": TESTS.replace("== 3", "== 4")}
    behaviour, _ = run(tower, written, name="behaviour", goal="Count the first day too.")
    broken, _ = run(tower, {"calc.py": JOINS_TEXT}, checks=[PYTEST | {"run": "python3 -m no_runner"}], name="broken")
    items = [tower.item(goal).get_absolute_url() for goal in (tested, behaviour, broken)]
    paths = [*items, tested.get_absolute_url(), broken.get_absolute_url(), f"/receipts/{receipt['id']}/", ""]
    look_at(paths, [(1440, "light"), (390, "dark")])
