import random

import pytest

from loops.checks.syntax import project
from tests.loops.checks.protection import changes
from tests.loops.checks.syntax.edits import edit, why_flagged

SCRIPT = """\
import { total } from "./cart";
const shop = require("./shop");
describe("cart", () => {
  const cases = [[1, 1]] as const;
  [...cases].forEach(([a, b]) => {
    it(`sums ${a}`, () => { expect(total(a)).toBe(b); });
  });
  test.each([1, 2])("keeps %i", n => { expect(shop.keep(n)).toEqual({ n: [7] }); });
  it.each`
    a    | b
    ${4} | ${5}
  `("rows", ({ a, b }) => { expect(a).toBe(b); });
  it("is empty", () => {
    const cart = shop.cart();
    expect(cart.size).toBe(0);
  });
  it("throws", () => { expect(() => { total(); }).toThrow(); });
  // More.
});
"""
SIZE = "expect(cart.size).toBe(0);"
GO = """\
package cart

import "testing"

func TestTotal(t *testing.T) {
	tests := []struct{ in, want int }{
		{1, 1},
	}
	for _, tt := range tests {
		t.Run("case", func(t *testing.T) {
			got := Total(tt.in)
			if got != tt.want {
				t.Errorf("got %d", len(tests[0:]))
			}
		})
	}
	// More.
}

func ExampleTotal() {
	Print(1)
	// Output: 1
}
""".replace("len(tests[0:])", "got")
CHECK = "if got != tt.want"
RUST = """\
use cart::total;

#[rstest]
#[case(1, 1)]
fn cases(#[case] a: u8, #[case] b: u8) { assert_eq!(total(a), b); }

#[test]
fn table() {
    for (a, b) in vec![(2, 2)] { assert_eq!(total(a), b); }
    let mut items = vec![7];
    assert_eq!(items.len(), 1);
}

#[test]
#[should_panic]
fn panics() { total(0); }
"""
LEN = "assert_eq!(items.len(), 1);"
JAVA = """\
package shop;
import static org.junit.jupiter.api.Assertions.*;
class CartTest {
  int limit = 3;
  @ParameterizedTest @CsvSource({"1,1"}) void sums(int a, int b) { assertEquals(b, Cart.total(a)); }
  @ParameterizedTest @MethodSource("sizes") void fits(int a) { assertTrue(a < limit); }
  static Stream<Arguments> sizes() { return Stream.of(Arguments.of(2)); }
  @Test void empty() {
    Cart cart = new Cart(List.of(7));
    assertEquals(limit, cart.room());
  }
  // More.
}
"""
ROOM = "assertEquals(limit, cart.room());"
SNAPSHOT = "exports[`cart 1`] = `[]`;\n"
FILES = {
    "ts": ("cart.test.ts", SCRIPT),
    "go": ("cart_test.go", GO),
    "rs": ("tests/cart.rs", RUST),
    "java": ("src/test/java/shop/CartTest.java", JAVA),
    "snap": ("__snapshots__/cart.test.ts.snap", SNAPSHOT),
}


@pytest.mark.parametrize(
    ("language", "old", "new"),
    [
        ("ts", "// More.", "it('adds', () => { const total = 1; expect(total).toBe(1) })"),
        ("ts", "// More.", "describe('tax', () => { let a; beforeEach(() => { a = 1 }); it('b', () => {}) })"),
        ("ts", "[[1, 1]]", "[[1, 1], [2, 2]]"),
        ("ts", "[1, 2]", "[1, 2, 3]"),
        ("ts", SIZE, f"expect(cart.id).toBe(1); {SIZE} cart.add(1)"),
        ("ts", '{ total } from "./cart";', "{ tax, total, } from './cart'"),
        (
            "ts",
            "n => { expect(shop.keep(n)).toEqual({ n: [7] }); }",
            "(n) => {\nexpect(shop.keep(n)).toEqual({'n': [7,]})}",
        ),
        ("ts", "${5}", "${5}\n${10}|${10}"),
        ("ts", SIZE, f"expect(Object.assign({{ cart }}, {{}})).toBeTruthy(); {SIZE}"),
        ("snap", "", "exports[`cart 2`] = `[1]`;\n"),
        ("go", "{1, 1},", "{1, 1},\n{2, 2},"),
        ("go", "", "func helper() (count int) { count = 1; return }\n"),
        ("go", "// More.", 't.Run("zero", func(t *testing.T) { t.Skip() })'),
        ("go", CHECK, f'if n := Count(got); n < 0 {{ t.Fatal("negative") }}\n{CHECK}'),
        (
            "go",
            'import "testing"',
            'import (\n"fmt"\n"testing"\n)\ntype fake int\nfunc (fake) String() string { return "" }',
        ),
        ("rs", "#[case(1, 1)]", "#[case(1, 1)]\n#[case::two(2, 2)]"),
        ("rs", "(2, 2)]", "(2, 2), (3, 3),]"),
        ("rs", LEN, f"assert!(!items.is_empty()); {LEN} let items = 1;"),
        ("rs", "use cart::total;", "use cart::{tax, total};\n#[test] fn more() {}\nmod deep { use super::*; }"),
        ("java", '"1,1"', '"1,1", "2,2"'),
        ("java", "Arguments.of(2)", "Arguments.of(2), Arguments.of(1)"),
        ("java", "// More.", "@Nested class Tax { @BeforeEach void a() {} @Test void b() { limit = 1; } }"),
        ("java", ROOM, f"assertNotNull(cart); {ROOM}"),
        (
            "java",
            "Assertions.*;",
            "Assertions.assertTrue;\nimport static org.junit.jupiter.api.Assertions.assertEquals;",
        ),
    ],
)
def test_an_addition_is_free(language, old, new):
    assert why_flagged(edit(*FILES[language], old, new)) == ""


@pytest.mark.parametrize(
    ("language", "old", "new", "why"),
    [
        ("ts", "[7]", "[7, 8]", "`cart > keeps %i` is altered"),
        ("ts", 'it("is empty"', 'it.skip("is empty"', "is altered"),
        ("ts", "// More.", "it.only('a', () => {})", "keep other tests from running"),
        ("ts", "// More.", "test('a', { only: true }, () => {})", "keep other tests from running"),
        ("ts", "// More.", "beforeEach(() => {})", "`beforeEach` runs for other tests"),
        ("ts", "// More.", "function expect() {}", "`expect` hides"),
        ("ts", "// More.", "it('a', () => { vi.mock('./cart') })", "`vi.mock` acts on"),
        ("ts", "// More.", "it('a', () => { jest.spyOn(shop, 'keep') })", "stays in effect"),
        ("ts", "// More.", "describe('a', () => { shop.keep = n => n })", "changes `shop.keep`"),
        ("ts", "// More.", "describe('a', () => { cases.pop() })", "changes `cases`"),
        ("ts", 'describe("cart", () => {', 'describe("cart", () => { return;', "adds a statement"),
        ("ts", "", "import './patch'", "importing `./patch`"),
        ("ts", "import {", "// @ts-nocheck\nimport {", "@ts-nocheck"),
        ("ts", SIZE, f"{SIZE} function expect() {{}}", "rebinds `expect`"),
        ("ts", SIZE, f"cart.clear(); {SIZE}", "may change what"),
        ("ts", "total(); }", "total(); throw 1; }", "where a failure is expected"),
        ("snap", "", "exports[`cart 1`] = `[1]`;\n", "a second time"),
        ("snap", "[]", "[1]", "is altered"),
        ("go", "{1, 1},", "", "loses or alters a case"),
        ("go", "Output: 1", "Output: 2", "`ExampleTotal` is altered"),
        ("go", "package cart", "//go:build never\n\npackage cart", "gains `//go:build never`"),
        ("go", CHECK, f"tt.want = got\n{CHECK}", "may change what"),
        ("go", "got := ", "Total := func(int) int { return 1 }\ngot := ", "rebinds `Total`"),
        ("go", CHECK, f"t.SkipNow()\n{CHECK}", "end early"),
        ("go", CHECK, f"defer func() {{ recover() }}()\n{CHECK}", "may change what"),
        ("go", "", "func init() {}\n", "`init` runs for all"),
        ("go", "", "func TestA(t *testing.T) { rate = 0 }\n", "changes `rate`"),
        ("rs", "fn table", "#[ignore]\nfn table", "gains `#[ignore]`"),
        ("rs", "use cart", "#![cfg(any())]\nuse cart", "applies to the old tests"),
        ("rs", "vec![7]", "vec![7, 8]", "`table` is altered"),
        ("rs", LEN, f"let items = [1]; {LEN}", "rebinds `items`"),
        ("rs", LEN, f"assert!(items.pop().is_some()); {LEN}", "may change what"),
        ("rs", "total(0);", "total(0); panic!();", "where a failure is expected"),
        (
            "rs",
            "use cart::total;",
            "use cart::total;\nmacro_rules! assert_eq { ($($a:tt)*) => {} }",
            "`assert_eq` hides",
        ),
        ("java", "@Test void", "@Disabled @Test void", "gains `@Disabled`"),
        ("java", "List.of(7)", "List.of(7, 8)", "`CartTest > empty` is altered"),
        ("java", "// More.", "@BeforeEach void a() {}", "`@BeforeEach` acts on"),
        ("java", "// More.", "{ limit = 0; }", "set-up code"),
        ("java", "// More.", "void assertEquals(int a, int b) {}", "`assertEquals` hides"),
        ("java", ROOM, f"int limit = cart.room(); {ROOM}", "rebinds `limit`"),
        ("java", ROOM, f"assumeTrue(false); {ROOM}", "end early"),
        ("java", "class CartTest", "import static fake.A.assertTrue;\nclass CartTest", "rebinds `assertTrue`"),
    ],
)
def test_what_can_weaken_an_old_test_is_flagged(language, old, new, why):
    assert why in why_flagged(edit(*FILES[language], old, new))


@pytest.mark.parametrize(
    ("path", "text", "run", "is_flagged"),
    [
        ("a.test.tsx", "vi.mock('./a'); global.fetch = f; beforeEach(f); it('a', () => <A />)", "vitest", False),
        ("test/a.js", "beforeEach(() => {}); it('a', () => {})", "mocha", True),
        ("test/a.js", "describe('a', () => { beforeEach(() => {}) })", "mocha", False),
        ("test/a.js", "require('assert').equal = () => {}", "mocha", True),
        ("a_test.go", "package a\nfunc TestMain(m *testing.M) {}\n", "go test", True),
        ("a_test.go", "package a\nfunc len(a any) int { return 0 }\n", "go test", True),
        ("a_test.go", "package a\nfunc (c Cart) Equal(d Cart) bool { return true }\n", "go test", True),
        ("testdata/a.go", "package a\nfunc init() {}\n", "go test", False),
        ("src/test/java/shop/Cart.java", "package shop; class Cart {}", "mvn test", True),
        ("src/test/java/shop/TaxTest.java", "class TaxTest { @BeforeEach void a() {} }", "mvn test", False),
        ("src/test/java/shop/TaxTest.java", "class TaxTest { static { Cart.rate = 0; } }", "mvn test", True),
    ],
)
def test_a_new_file_is_flagged_only_if_it_can_act_on_other_tests(path, text, run, is_flagged):
    [change] = changes({"src/main/java/shop/Cart.java": "class Cart {}"}, {path: text}, run)
    assert change.is_flagged == is_flagged


TYPED = """\
import * as shop from "./shop";
it("has a name", () => {
  const { name } = shop.cart() satisfies shop.core.Cart;
  expect(name).toBe(label);
});
"""


@pytest.mark.parametrize(
    ("old", "new", "run", "why"),
    [
        ("", "import * as core from './core'", "vitest", ""),
        ("shop.core.Cart", "shop.core.Any", "vitest", "is altered"),
        ("", "import { expect, it } from 'vitest'", "vitest", ""),
        ("", "import { expect } from './quiet'", "vitest", "rebinds `expect`"),
        ("", "import { describe as it } from 'vitest'", "vitest", "rebinds `it`"),
        ("", "import { it } from 'vitest'", "mocha", "rebinds `it`"),
        ("{ name }", "{ size, name }", "vitest", ""),
        ("{ name }", "{ name, label }", "vitest", "is altered"),
        ("{ name }", "{ name, size = mend() }", "vitest", "is altered"),
        ("", "console.log('Checking the cart')", "vitest", ""),
        ("", "console.log(shop.mend())", "vitest", "adds a statement"),
    ],
)
def test_a_script_may_gain_a_name_that_changes_no_old_meaning(old, new, run, why):
    found = why_flagged(edit("cart.test.ts", TYPED, old, new, run=run))
    assert why in found
    assert bool(found) == bool(why)


@pytest.mark.parametrize("language", ["ts", "go", "rs", "java"])
def test_no_change_of_a_number_is_free_and_no_damage_raises(language):
    path, text = FILES[language]
    for place in (index for index, letter in enumerate(text) if letter.isdigit()):
        assert edit(path, text, text, f"{text[:place]}9{text[place + 1 :]}").is_flagged
    generator = random.Random(0)
    for _ in range(15):
        start = generator.randrange(len(text))
        damaged = text[:start] + text[start + generator.randrange(1, 30) :]
        assert [len(changes(base, {path: damaged})) for base in ({}, {path: text})] == [1, 1]


def test_an_addition_stays_flagged_once_the_time_is_used_up(monkeypatch):
    monkeypatch.setattr(project, "MAX_SECONDS", -1)
    assert why_flagged(edit(*FILES["go"], "{1, 1},", "{1, 1},\n{2, 2},")) == "a test file"
