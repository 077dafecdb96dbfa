import pytest

from tests.loops.checks.protection import changes
from tests.loops.checks.syntax.edits import edit, why_flagged

PATH = "tests/test_cart.py"
TEXT = '''\
"""Tests of the cart."""
import os
import unittest
import pytest
import shop
from shop import Cart, total
from tests.mixins import Sized

CASES = [(1, 1), (2, 4)]
ALLOWED = [0]

@pytest.mark.parametrize("price", [1, 2])
def test_price(price, user):
    cart = Cart(price)
    assert len(cart) == 1
    assert cart.state in ALLOWED
    assert total(cart) == price

def test_squares():
    for number, square in CASES:
        assert shop.square(number) == square

def test_names():
    for name, size in {"a": 1}.items():
        assert shop.size(name) == size

def test_empty():
    with pytest.raises(ValueError):
        total(None)

class CartTest(Sized, unittest.TestCase):
    def test_add(self):
        result = shop.add(1, 2)
        self.assertEqual(result, 3)
        result = shop.add(2, 2)
        self.assertEqual(result, 4)
'''
BASE = {
    "tests/mixins.py": "class Sized:\n    limit = 3\n    def test_size(self):\n        assert self.limit\n",
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef user(database):\n    return 1\n",
}
LAST = "    assert total(cart) == price\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "\ndef test_more(monkeypatch):\n    monkeypatch.setattr(shop, 'tax', 0)\n    assert total([]) == 0\n"),
        ("", "    def test_more(self):\n        self.assertTrue(self.make())\n    def make(self):\n        return 1\n"),
        ("", "class TestMore:\n    def setup_method(self):\n        self.a = 1\n    def test_price(self): pass\n"),
        ("", "@pytest.fixture\ndef cart():\n    return Cart(1)\nLIMIT = 3\n"),
        ("", "def test_a():\n    old = shop.tax\n    shop.tax = 0\n    try: total(1)\n    finally: shop.tax = old\n"),
        ("[1, 2]", "[0, 1, 2, pytest.param(3, marks=pytest.mark.xfail)]"),
        ("(2, 4)]", "(2, 4), (3, 9),]"),
        ('{"a": 1}', '{"a": 1, "bb": 2}'),
        (LAST, f"{LAST}    cart.clear()\n    assert not cart\n"),
        (LAST, f"    other = Cart(0)\n    other.add(1)\n    assert cart != other\n{LAST}"),
        (
            "        result = shop.add(2, 2)\n",
            "        result = 0\n        assert not result\n        result = shop.add(2, 2)\n",
        ),
        ("from shop import Cart, total", "from shop import (\n    tax,\n    total,\n    Cart,\n)"),
        (LAST, f"    size = len(cart)\n    assert size\n    twin = deepcopy(cart)\n    twin.clear()\n{LAST}"),
        ("import os\n", ""),
        ("Tests of the cart.", "Other words."),
        ('("price", [1, 2])', "(\n    'price',  # Why.\n    [1, 2,],\n)"),
        ("def test_squares():", "def test_squares() -> None:"),
    ],
)
def test_an_addition_is_free_but_put_back(old, new):
    change = edit(PATH, TEXT, old, new, BASE)
    assert (why_flagged(change), change.put_back, change.instead.id) == ("", True, TEXT)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("== price", "== 0", "`test_price` is altered"),
        (LAST, "", "`test_price` is altered"),
        ("[1, 2]", "[1, 3]", "loses or alters a case"),
        ('{"a": 1}', "{'a': 1, 'a': 2}", "loses or alters a case"),
        ("[0]", "[0, 1]", "`ALLOWED` is altered"),
        ("", "def test_price():\n    pass\n", "defines `test_price` a second time"),
        ("", "if True:\n    test_price = None\n", "defines `test_price` a second time"),
        ("", "def len(cart):\n    return 1\n", "`len` hides"),
        ("", "from fakes import total\n", "rebinds `total`"),
        ("", "from fakes import *\n", "importing `fakes`"),
        ("", "from tests.more import quiet\n", "importing `tests.more`"),
        ("from shop import Cart", "from fakes import Cart", "rebinds `Cart`"),
        ("", "del test_price\n", "changes `test_price`"),
        ("", "CASES.clear()\n", "adds a statement"),
        ("", "_ = CASES.pop()\n", "changes `CASES`"),
        ("", "shop.square = lambda n: n * n\n", "changes `shop.square`"),
        ("", "def test_a():\n    shop.square = abs\n", "changes `shop.square`"),
        ("", "def test_a():\n    import shop as s\n    setattr(s, 'square', abs)\n", "changes `s`"),
        ("", "def test_a():\n    pytest.exit('', 0)\n", "keep other tests from running"),
        ("", "pytestmark = pytest.mark.skip\n", "`pytestmark` acts on"),
        ("", "def setup_module():\n    pass\n", "`setup_module` acts on"),
        ("", "@pytest.fixture(autouse=True)\ndef quiet():\n    pass\n", "runs for other tests"),
        ("", "@pytest.fixture(name='database')\ndef other():\n    pass\n", "`database` overrides"),
        ("", "    def setUp(self):\n        pass\n", "`setUp` acts on"),
        ("", "    def assertEqual(self, a, b):\n        pass\n", "overrides"),
        ("", "    def test_size(self):\n        pass\n", "`test_size` hides"),
        ("", "    limit = 9\n", "`limit` hides"),
        ("def test_squares", "@pytest.mark.skip\ndef test_squares", "gains `@pytest.mark.skip`"),
        (LAST, f"    return\n{LAST}", "end early"),
        (LAST, f"{LAST}    pytest.skip()\n", "end early"),
        (LAST, f"    price = total(cart)\n{LAST}", "rebinds `price`"),
        (LAST, f"    assert (price := 0) == 0\n{LAST}", "rebinds `price`"),
        (LAST, f"{LAST}    total = 1\n", "rebinds `total`"),
        (LAST, f"    assert cart.pop()\n{LAST}", "may change what"),
        (LAST, f"    same = cart\n    same.mend()\n{LAST}", "may change what"),
        (LAST, f"    state = vars(cart)\n    state.clear()\n{LAST}", "may change what"),
        (LAST, f"    state = cart.get('items')\n    state['a'] = 0\n{LAST}", "may change what"),
        (LAST, f"    box = [cart]\n    inner = max(box)\n    assert inner.pop()\n{LAST}", "may change what"),
        (LAST, f"    found = globals()\n    found['total'] = abs\n{LAST}", "may change what"),
        (LAST, f"    assert vars(cart).clear() is None\n{LAST}", "may change what"),
        ("", "def test_a():\n    found = vars(shop)\n    found['square'] = abs\n", "changes `found`"),
        (LAST, f"    cart.price = 0\n{LAST}", "may change what"),
        (LAST, f"    assert mend(cart)\n{LAST}def mend(cart):\n    cart.price = 0\n", "may change what"),
        (LAST, f"    try:\n    {LAST}    except AssertionError:\n        pass\n", "is altered"),
        ("        total(None)\n", "        total(None)\n        int('x')\n", "where a failure is expected"),
        ("== square\n", "== square\n        break\n", "end early"),
        ("", "_ = pytest.mark.skip(test_price)\n", "does something with `test_price`"),
        ("", "def test_a():\n    global total\n    total = abs\n", "changes `total`"),
        ("", "def test_a():\n    same = shop\n    same.square = abs\n", "changes `same.square`"),
        (LAST, f"{LAST}    yield\n", "end early"),
        (LAST, f"    fake = user.patch('shop.total')\n{LAST}", "may change what"),
        (LAST, f"    # Why.\r    return\n{LAST}", "a test file"),
        ("", "def test_(:\n", "a test file"),
    ],
)
def test_what_can_weaken_an_old_test_is_flagged(old, new, why):
    assert why in why_flagged(edit(PATH, TEXT, old, new, BASE))


def test_added_and_edited_tests_are_named_with_their_lines():
    new = TEXT.replace("test_squares", "test_powers").replace("(2, 2)", "(2, 3)").replace("[1, 2]", "[1, 2, 3]")
    [change] = changes({PATH: TEXT}, {PATH: new + "def test_more():\n    assert 1\n"})
    assert [tuple(test.values()) for test in change.added_tests] == [
        ("test_price", 12, 17, True),
        ("test_more", 37, 38),
    ]
    method, renamed = change.edited_tests
    assert (method["name"], method["line"]) == ("CartTest > test_add", 32)
    assert method["new"] == method["old"].replace("(2, 2)", "(2, 3)") != method["old"]
    assert (renamed["name"], renamed["new"]) == ("test_squares", renamed["old"].replace("squares", "powers"))


def test_a_second_test_of_the_same_name_is_quoted_as_an_edit_of_the_first():
    change = edit(PATH, TEXT, "", "def test_empty():\n    pass\n")
    [edited] = change.edited_tests
    assert (edited["name"], edited["new"], change.added_tests) == ("test_empty", "def test_empty():\n    pass", [])


def test_a_docstring_counts_only_if_doctests_are_run():
    text = 'def test_a():\n    """\n    >>> 1\n    1\n    """\n'
    runs = ("pytest", "pytest --doctest-modules")
    assert [edit(PATH, text, "    1\n", "    2\n", run=run).is_flagged for run in runs] == [False, True]


FIXTURE = "import pytest\n@pytest.fixture{}\ndef {}():\n    return 1\n"


@pytest.mark.parametrize(
    ("path", "text", "why"),
    [
        ("tests/test_new.py", "import sys\nsys.path.insert(0, 'src')\npytestmark = []\ndef test_a(): pass\n", ""),
        ("tests/test_new.py", "import sys\nif __name__ == '__main__':\n    sys.exit(0)\n", ""),
        ("tests/test_new.py", FIXTURE.format("(autouse=True)", "user"), ""),
        ("tests/test_new.py", FIXTURE.format("(autouse=True, scope='session')", "quiet"), "runs for other tests"),
        ("tests/test_new.py", "import shop\nshop.total = sum\n", "changes `shop.total`"),
        ("tests/test_new.py", "import shop\nsame = shop\nsame.total = sum\n", "changes `same.total`"),
        ("tests/test_new.py", "import sys\nsys.modules['shop'] = sys\n", "changes `sys.modules`"),
        ("tests/test_new.py", "from unittest.mock import patch\npatch('shop.total').start()\n", "stays in effect"),
        ("tests/test_new.py", "pytest_plugins = ['tests.more']\n", "acts on other tests"),
        ("tests/test_new.py", "a = " + "[" * 300 + "]" * 300, "a test file"),
        ("tests/fixtures/program.py", "import shop\nshop.total = sum\n", ""),
        ("tests/json.py", "", "takes the place of `json`"),
        ("tests/mixins/__init__.py", "", "takes the place of `mixins`"),
        ("conftest.py", FIXTURE.format("", "basket"), ""),
        ("conftest.py", FIXTURE.format("", "user"), "overrides"),
        ("conftest.py", FIXTURE.format("(autouse=True)", "quiet"), "runs for other tests"),
        ("conftest.py", "def pytest_collection_modifyitems(items):\n    pass\n", "acts on other tests"),
        ("conftest.py", "from more import pytest_runtest_call\n", "importing `more`"),
        ("conftest.py", "import sys\nsys.path.insert(0, 'fakes')\n", "adds a statement"),
    ],
)
def test_a_new_file_is_flagged_only_if_it_can_act_on_other_tests(path, text, why):
    [change] = changes(BASE | {PATH: TEXT}, {path: text})
    assert why in why_flagged(change)
    assert (change.is_flagged, change.is_test, change.instead) == (bool(why), True, None)
