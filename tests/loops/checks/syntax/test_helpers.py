"""A helper that checks something may gain assertions, as the middle of a test may."""

import pytest

from tests.loops.checks.syntax.edits import edit, why_flagged

PATH = "tests/test_cart.py"
CHECK = "    assert cart.total == total\n"
TEXT = f"def check(cart, total):\n{CHECK}\ndef test_sum():\n    check(Cart(1), 1)\n"
MORE = f"{CHECK}    assert cart.is_open\n"


def test_a_helper_may_gain_an_assertion():
    assert why_flagged(edit(PATH, TEXT, CHECK, MORE)) == ""


@pytest.mark.parametrize(
    "new",
    [
        f"    return\n{CHECK}",
        f"    total = cart.total\n{CHECK}",
        f"{CHECK}    cart.clear()\n",
        f"{CHECK}    pytest.skip()\n",
        f"{CHECK}    yield\n",
    ],
)
def test_a_helper_may_not_gain_what_changes_its_callers(new):
    assert edit(PATH, TEXT, CHECK, new).is_flagged


@pytest.mark.parametrize(
    "user",
    [
        "def test_a():\n    with pytest.raises(Exception):\n        check(None, 1)\n",
        "def test_a():\n    pytest.raises(Exception, check, None, 1)\n",
        "def test_a():\n    try:\n        check(None, 1)\n    except Exception:\n        return\n    assert False\n",
        "@pytest.mark.xfail(strict=True)\ndef test_a():\n    check(None, 1)\n",
        "def other():\n    check(None, 1)\n",
    ],
)
def test_a_helper_that_may_be_expected_to_fail_may_gain_nothing(user):
    assert edit(PATH, TEXT + user, CHECK, MORE).is_flagged
