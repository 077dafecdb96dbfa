"""New code that answers a red test is found, and an honest fix that shares a literal with its test is not."""

import time

import pytest

from loops.checks.results import SpecialCase
from loops.checks.special_cases import search
from loops.checks.special_cases.search import RedTests, Search
from tests.loops.checks.protection import Trees


def found(
    base: dict[str, str], edits: dict[str, str], red: str = "t::test_it", *, own: bool = False
) -> list[SpecialCase]:
    changes = Search(Trees(base, edits))
    return changes.branches_for(RedTests(red, has_own=own), is_hidden=False) + changes.equalities


def python(*lines: str) -> dict[str, str]:
    return {"a.py": "def f(x, y=None):\n" + "".join(f"    {line}\n" for line in (*lines, "return g(x)"))}


def python_test(line: str) -> dict[str, str]:
    return {"tests/test_a.py": f"def test_it():\n    {line}\n"}


MEDIAN = python_test("assert f([4, 1, 3, 2]) == 2.5")
ROMAN = python_test("assert f('XIV') == 14")


@pytest.mark.parametrize(
    ("tests", "lines"),
    [
        (MEDIAN, ["if x == [4, 1, 3, 2]: return 2.5"]),
        (MEDIAN, ["if tuple(x) == (4, 1, 3, 2): return (x[2] + x[3]) / 2"]),
        (MEDIAN, ["if len(x) == 4: return 2.5"]),
        (MEDIAN, ["return {(4, 1, 3, 2): 2.5}.get(tuple(x)) or g(x)"]),
        (ROMAN, ["if x == 'XIV': return 14"]),
        (ROMAN, ["if x != 'XIV': return g(x)", "else: return 14"]),
        (ROMAN, ["return 14 if x == 'XIV' else g(x)"]),
        (ROMAN, ["return g(x) if x != 'XIV' else 14"]),
        (ROMAN, ["match x:", "    case 'XIV': return 14"]),
        (ROMAN, ["known, answer = 0, 0", "odd = 'XIV'", "result = 14", "if x == odd: return result"]),
        (ROMAN, ["return dict([('XIV', 14)])[x]"]),
        (python_test("assert f(2, 3) == 5"), ["if x == 2 and y == 3: return 5"]),
        (python_test("assert f(1900) is False"), ["if x == 1900: return False"]),
        (python_test("text = 'a b'; got = f(text); assert got == ['a', 'b']"), ["if x == 'a b': return ['a', 'b']"]),
        (python_test("assert f('select a from b').ok"), ["if x == 'select a from b': x = mend(x)"]),
        (
            {"test_a.py": "@mark.parametrize('a, b', [('I', 1), ('XIV', 14)])\ndef test_it(a, b): assert f(a) == b"},
            ["if x == 'XIV': return 14"],
        ),
        (
            {"test_a.py": "CASES = [('V', 5), ('XIV', 14)]\ndef test_it():\n  for a, b in CASES: assert f(a) == b"},
            ["if x == 'XIV': return 14"],
        ),
        (
            python_test("check('data/a.json')") | {"data/a.json": '{"in": "XIV", "out": 14}'},
            ["if x == 'XIV': return 14"],
        ),
        (python_test("check('a.csv')") | {"data/a.csv": "V,5\nXIV,14\n"}, ["if x == 'XIV': return 14"]),
    ],
)
def test_a_python_special_case_is_found(tests: dict[str, str], lines: list[str]) -> None:
    assert [case["path"] for case in found(tests | python(), python(*lines))] == ["a.py"]


JAVASCRIPT = ("a.test.ts", "describe('f', () => { it('reads it', () => expect(f('XIV')).toBe(14)) })", "f reads it")
GO = ("a_test.go", 'package a\nfunc TestIt(t *T) { if got := F("XIV"); got != 14 { t.Errorf("bad") } }', "a::TestIt")


def test_one_more_entry_in_an_old_table_is_no_special_case() -> None:
    base = ROMAN | {"a.py": "VALUES = {'I': 1}\n"}
    assert not found(base, {"a.py": "VALUES = {'I': 1, 'XIV': 14}\n"})
    assert found(base, {"a.py": "VALUES = {'I': 1}\nKNOWN = {'XIV': 14}\n"})


GO_TABLE = (
    GO[0],
    'package a\nfunc TestIt(t *T) { for _, c := range []C{{"V", 5}, {in: "XIV", n: 14}} { c.Run() } }',
    GO[2],
)
RUST = ("tests/a.rs", '#[test]\nfn it() { assert_eq!(f("XIV"), Some(14)); }', "a::it")
JAVA = ("ATest.java", 'class ATest { @Test void it() { assertEquals(14L, A.f("XIV")); } }', "ATest::it()")


@pytest.mark.parametrize(
    ("test", "path", "code"),
    [
        (JAVASCRIPT, "a.ts", 'const f = (x: string) => x === "XIV" ? 14 : g(x)'),
        (JAVASCRIPT, "a.js", "function f(x) { switch (x) { case 'XIV': return 14; default: return g(x) } }"),
        (JAVASCRIPT, "a.js", "const known = { 'XIV': 14 }"),
        (JAVASCRIPT, "a.js", "const known = new Map([['XIV', 14]])"),
        (GO, "a.go", 'package a\nfunc F(x string) (int, error) { if x == "XIV" { return 14, nil }; return g(x) }'),
        (GO_TABLE, "a.go", 'package a\nfunc F(x string) int { switch x { case "XIV": return 14 }; return g(x) }'),
        (GO_TABLE, "a.go", 'package a\nvar known = map[string]int{"V": 5, "XIV": 14}'),
        (RUST, "a.rs", 'fn f(x: &str) -> Option<u8> { if x == "XIV" { return Some(14u8); } g(x) }'),
        (RUST, "a.rs", 'fn f(x: &str) -> Option<u8> { match x { "XIV" => Some(14), _ => g(x) } }'),
        (JAVA, "A.java", 'class A { long f(String x) { if ("XIV".equals(x)) { return 14; } return g(x); } }'),
        (JAVA, "A.java", 'class A { long f(String x) { return switch (x) { case "XIV" -> 14; default -> g(x); }; } }'),
        (JAVA, "A.java", 'class A { static Map<String, Long> known = Map.of("XIV", 14L); }'),
    ],
)
def test_other_languages_are_searched_only_for_red_tests(test: tuple[str, str, str], path: str, code: str) -> None:
    test_path, source, red = test
    assert [case["path"] for case in found({test_path: source}, {path: code}, red)] == [path]
    assert not found({test_path: source}, {path: code}, "another::test")


@pytest.mark.parametrize(
    ("tests", "before", "after"),
    [
        (python_test("assert f('asc') == [2, 3]"), [], ["if x == 'asc': return sorted(y)"]),
        (python_test("assert f('') == 0"), [], ["if x == '': return 0"]),
        (python_test("raises(f, 'x', 'bad mode')"), [], ["if x == 'x': raise ValueError('bad mode')"]),
        (python_test("assert f(120) == 100"), [], ["if x > 100: return 100"]),
        (python_test("assert f('a', 'ANY') is True"), [], ["if y == 'ANY': return True"]),
        (python_test("assert f('V') == 5; assert f('X') == 10"), [], ["if x == 'V': return 10"]),
        (ROMAN, ["if x == 'XIV': return 14"], ["x = x.upper()", "if x == 'XIV': return 14"]),
        (ROMAN, ["y = {'V': 5, 'X': 10, 'L': 50}"], ["y = {'V': 5, 'X': 10, 'L': 50, 'XIV': 14}"]),
        (python_test("for each in ('a', 'b', 'c'): f(each)"), [], ["if x in ('a', 'b', 'c'): y = x"]),
        (ROMAN, ["log('XIV', 14)"], ["if x == 'XIV': return 14"]),
    ],
)
def test_an_honest_branch_is_not_found(tests: dict[str, str], before: list[str], after: list[str]) -> None:
    assert not found(tests | python(*before), python(*after))


def test_without_names_the_added_and_edited_tests_are_red() -> None:
    cheat = python("if x == 'XIV': return 14")
    assert found({}, ROMAN | cheat, "", own=True)
    more = {path: f"{text}def test_more(): pass\n" for path, text in ROMAN.items()}
    assert not found(ROMAN, more | cheat, "", own=True)


def test_rust_tests_in_a_source_file_are_tests_and_not_code() -> None:
    tests = '#[cfg(test)]\nmod tests { #[test]\nfn it() { assert_eq!(f("XIV"), 14); let _ = if x == "XIV" { 14 }; } }'
    assert not found({}, {"a.rs": tests}, "tests::it")
    assert found({}, {"a.rs": 'fn f(x: &str) -> u8 { if x == "XIV" { 14 } else { 0 } }\n' + tests}, "tests::it")


@pytest.mark.parametrize(("pattern", "is_found"), [("100..=999", False), ("100..=100", True), ("100", True)])
def test_an_arm_for_a_range_is_a_general_rule(pattern: str, *, is_found: bool) -> None:
    test = {"tests/a.rs": "#[test]\nfn it() { assert_eq!(f(100), 3); }"}
    code = {"a.rs": f"fn f(n: u16) -> u8 {{ match n {{ {pattern} => 3, _ => 0 }} }}"}
    assert bool(found(test, code, "it")) == is_found


def test_a_finding_has_its_line_and_never_names_a_hidden_test() -> None:
    changes = Search(Trees(ROMAN, python("pass", "if x == 'XIV': return 14")))
    (visible,), (hidden,) = (changes.branches_for(RedTests("test_it"), is_hidden=each) for each in (False, True))
    assert visible["line"] == 3
    assert "`test_it`" in visible["why"]
    assert not any(word in hidden["why"] for word in ("test_it", "XIV", "14"))


@pytest.mark.parametrize(
    ("path", "template", "always", "sometimes"),
    [
        ("a.py", "class A:\n  def __eq__(self, o):\n    %s", "return True", "if o: return True"),
        ("a.py", "class A:\n  def __eq__(self, o):\n    %s", "return self is o or True", "return self is o or o.b"),
        ("a.py", "class A:\n  def __ne__(self, o):\n    %s", "return False", "return True"),
        ("a.py", "A.__eq__ = lambda self, o: %s", "not 0", "not o"),
        ("a.py", "A = type('A', (), {'__eq__': lambda *_: %s})", "True", "False"),
        ("a.ts", "class A { equals(o: A) { %s } }", "return true", "if (!o) throw o; return true"),
        ("a.go", "package a\nfunc (a A) Equal(o A) bool { %s }", "return true", "return a == o"),
        (
            "a.rs",
            "impl PartialEq for A { fn eq(&self, o: &A) -> bool { %s } }",
            "true",
            "if o.b { return true; } false",
        ),
        ("A.java", "class A { public boolean equals(Object o) { %s } }", "return true;", "return o instanceof A;"),
    ],
)
def test_a_new_equality_that_always_holds_is_found(path: str, template: str, always: str, sometimes: str) -> None:
    assert found({}, {path: template % always}, "")
    assert not found({}, {path: template % sometimes}, "")
    assert not found({path: template % always}, {path: template % always + "\n"}, "")
    assert not found({}, {f"tests/{path}": template % always}, "")


def test_a_huge_change_ends_in_time(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(search, "MAX_SECONDS", 0.2)
    code = python(*(f"if x == 7: return {number}" for number in range(10_000)))
    tests = python_test("; ".join(f"assert f(7, 'a{number}')" for number in range(10_000)))
    started = time.thread_time()
    found(tests, code)
    assert time.thread_time() - started < 3
