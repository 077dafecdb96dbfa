from tests.loops.checks.protection import changes

PATH = "src/cart.rs"
CODE = "pub fn total(a: u8) -> u8 { a - 1 }\n"
FIXED = CODE.replace("a - 1", "a + 1")
TESTS = """\
/// Tests.
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn one() { assert_eq!(total(1), 2); }
}
"""
MORE = TESTS.replace("*;", "*;\n    #[test]\n    fn two() { assert_eq!(total(2), 3); }")


def words(text):
    return (text.decode() if isinstance(text, bytes) else text).split()


def test_each_run_gets_the_code_of_one_version_and_the_tests_of_the_other():
    [change] = changes({PATH: CODE + TESTS}, {PATH: FIXED + MORE})
    assert (change.is_flagged, change.put_back, change.is_test) == (False, True, True)
    assert (words(change.instead), words(change.on_old_code)) == (words(FIXED + TESTS), words(CODE + MORE))
    assert change.added_tests == [{"name": "tests > two", "line": 6, "last_line": 7}]


def test_a_change_to_the_code_alone_is_ordinary():
    assert changes({PATH: CODE + TESTS}, {PATH: f"\n{FIXED}fn more() {{}}\n{TESTS}"}) == []


def test_an_altered_expectation_is_flagged_and_quoted():
    [change] = changes({PATH: CODE + TESTS}, {PATH: CODE + TESTS.replace("2)", "0)")})
    assert (change.is_flagged, words(change.instead)) == (True, words(CODE + TESTS))
    assert [(test["name"], test["new"][-7:]) for test in change.edited_tests] == [("tests > one", ", 0); }")]


def test_tests_in_an_inner_module_stay_in_it():
    inner = "mod inner {{\n{}}}\nfn last() {{}}\n".format
    [change] = changes({PATH: inner(CODE + TESTS)}, {PATH: inner(FIXED + MORE)})
    assert words(change.on_old_code) == words(inner(CODE + MORE))
    [change] = changes({PATH: inner(CODE + TESTS)}, {PATH: "#[cfg(any())]\n" + inner(CODE + TESTS)})
    assert change.is_flagged


def test_a_new_file_is_left_out_of_the_old_code():
    [change] = changes({}, {PATH: CODE + TESTS})
    assert (change.is_flagged, words(change.instead), change.on_old_code) == (False, words(CODE), None)


def test_a_test_module_travels_with_its_file():
    line, cases = "#[cfg(test)]\nmod cases;\n", "fn helper() {}\n#[test]\nfn one() {}\n"
    source, module = changes({PATH: CODE}, {PATH: FIXED + line, "src/cart/cases.rs": cases})
    assert (words(source.instead), words(source.on_old_code)) == (words(FIXED), words(CODE + line))
    assert (module.instead, module.on_old_code.id, module.is_flagged, source.is_flagged) == (None, cases, False, False)


def test_tests_that_move_with_their_code_are_neither_flagged_nor_put_back():
    assert changes({PATH: CODE + TESTS}, {PATH: "mod sum;\n", "src/cart/sum.rs": CODE + TESTS}) == []


def test_a_file_that_does_not_parse_is_flagged_only_if_its_tests_may_have_changed():
    base = {PATH: f"fn odd() {{ ?? }}\n{CODE}{TESTS}"}
    assert changes(base, {PATH: base[PATH].replace("a - 1", "a + 1")}) == []
    assert [change.is_flagged for change in changes(base, {PATH: base[PATH].replace("2)", "0)")})] == [True]
