"""A case that leaves a table in a source file is noticed, and one that is added or only moved is not."""

import pytest

from loops.checks.case_tables import shortened
from tests.loops.checks.protection import Trees

TESTS = {"tests/test_a.py": "from cases import CASES"}
OLD = "CASES = [('a', 1), ('b', 2)]\n"


@pytest.mark.parametrize(
    ("path", "template", "row"),
    [
        ("cases.py", "CASES = [%s]", "('a', %d)"),
        ("cases.py", "class A:\n    CASES: dict = {'easy': [%s]}", "%d"),
        ("cases.py", "def broken(:\n    pass\nCASES = frozenset({%s})", "%d"),
        ("cases.ts", "export const CASES = [%s] as const", "{ n: %d }"),
        ("cases.js", "exports.CASES = { %s }", "k%d: true"),
        ("cases.js", "module.exports = [%s]", "[%d]"),
        ("cases.js", "export default [%s]", "%d"),
        ("cases.go", "package a\nvar CASES = []Case{%s}", '{"a", %d}'),
        ("cases.rs", "pub const CASES: &[(u8, u8)] = &[%s];", "(0, %d)"),
        ("Cases.java", "class Cases { static List<Case> CASES = List.of(%s); }", "new Case(%d)"),
    ],
)
def test_only_a_removed_or_replaced_element_counts(path, template, row):
    def lost(*numbers, tests=TESTS):
        old, new = (template % ", ".join(row % number for number in each) for each in ((1, 2, 3), numbers))
        return shortened(Trees(tests | {path: old}, {path: new}))

    assert lost(1, 3) == lost(1, 2, 4) == [path]
    assert lost(3, 2, 1, 4) == lost(1, 3, tests={}) == []


@pytest.mark.parametrize(
    "new", [None, OLD.replace("]", "][:1]"), OLD + "CASES = CASES[:1]", OLD + "CASES.pop()", OLD + "del CASES[1]"]
)
def test_other_ways_to_lose_a_case_count(new):
    assert shortened(Trees(TESTS | {"cases.py": OLD}, {"cases.py": new})) == ["cases.py"]


@pytest.mark.parametrize(
    "edits",
    [
        {"cases.py": 'CASES = [\n    # Easy.\n    ("a", 1),\n    ("b", 2,),\n]\n'},
        {"cases.py": "from data import CASES", "data.py": OLD},
    ],
)
def test_a_table_may_be_formatted_or_moved(edits):
    assert shortened(Trees(TESTS | {"cases.py": OLD}, edits)) == []
