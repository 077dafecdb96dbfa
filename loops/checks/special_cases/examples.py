"""Finds the tests in a file, and the examples that each one checks.

An example is the literals that belong to one case: those of a statement and of the variables that it uses, or those of
one row of a table. It holds both the input and the expected value, whose places differ from one library to the next.
"""

from __future__ import annotations

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loops.checks.special_cases import literals
from loops.checks.special_cases.literals import ARGUMENTS, COLLECTIONS, Literals, literals_of, value_of
from loops.checks.syntax.parsing import parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = {"function_definition", "function_declaration", "function_item", "method_declaration"}
BLOCKS = {"block", "statement_block"}
JAVASCRIPT_TEST = re.compile(rb"(?:t\.)?(?:it|test|specify)\b")
# Finds what may be the names of tests, without parsing.
NAME = re.compile(
    rb"""\b(?:def|func|fn|void) +(\w+)|[(]\s{0,40}["'`]([^"'`\n]{1,200})["'`], *(?:async|function|[({\w])"""
)


@dataclass(frozen=True)
class Test:
    """A test function, or a JavaScript test with its title as the name. `parts` include a table of its cases."""

    name: str
    source: bytes
    parts: list[Node]


def possible_names(source: bytes) -> set[str]:
    """Returns a quick guess at the names of the file's tests, which includes much else."""
    return {(function or title).decode(errors="replace") for function, title in NAME.findall(source)}


def tests_in(root: Node) -> Iterator[Test]:
    """Yields the file's tests. Its helper functions are among them, unless the file is Rust."""
    for node in walk(root, lambda each: _as_test(each) is None):
        if test := _as_test(node):
            yield test


def is_rust_test(node: Node) -> bool:
    """Whether the node is a Rust function or module with an attribute such as `#[test]` or `#[cfg(test)]`."""
    attribute = node.prev_sibling if node.type in ("function_item", "mod_item") else None
    while attribute and attribute.type in ("attribute_item", "line_comment"):
        if re.match(r"#\[(?:cfg\((?:all\()?|\w+::|rs)?test\b", text_of(attribute)):
            return True
        attribute = attribute.prev_sibling
    return False


def _as_test(node: Node) -> Test | None:
    if node.type == "call_expression":
        function, arguments = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        given = arguments.named_children if arguments else []
        body = given[-1].child_by_field_name("body") if len(given) > 1 else None
        if function and body and JAVASCRIPT_TEST.match(function.text or b""):
            return Test(str(value_of(given[0]) or ""), node.text or b"", [function, body])
        return None
    function = node.child_by_field_name("definition") if node.type == "decorated_definition" else node
    if function is None or function.type not in FUNCTIONS or (node.type == "function_item" and not is_rust_test(node)):
        return None
    parts = [child for child in node.children if child.type in ("decorator", "modifiers")]
    body = function.child_by_field_name("body")
    return Test(text_of(function.child_by_field_name("name")), node.text or b"", [*parts, body]) if body else None


class Examples:
    """Reads the examples of one file's tests. `read_data` returns the data file that a string names, or None."""

    def __init__(self, root: Node, read_data: Callable[[str], bytes | None]) -> None:
        self._read_data = read_data
        self._shared: dict[str, Literals] = {}
        # The rows of each table that is assigned outside a test.
        self._tables: dict[str, tuple[Literals, ...]] = {}
        for node in walk(root, lambda each: _as_test(each) is None and each.type not in literals.ASSIGNMENTS):
            if assignment := literals.assignment_of(node):
                names, value = assignment
                self._shared |= dict.fromkeys(names, self._literals(value, self._shared))
                self._tables |= dict.fromkeys(names, tuple(self._rows(value)))

    def in_test(self, test: Test) -> Iterator[Literals]:
        variables = ChainMap({}, self._shared)
        for part in test.parts:
            for statement in _statements(part):
                yield from self._in_statement(statement, variables)
        for name in self._tables.keys() & re.findall(r"\w+", test.source.decode(errors="replace")):
            yield from self._tables[name]

    def _in_statement(self, statement: Node, variables: MutableMapping[str, Literals]) -> Iterator[Literals]:
        rows = [*self._rows(statement)]
        yield from rows
        found = self._literals(statement, variables)
        yield found
        for node in literals.nodes_of(statement):
            if assignment := literals.assignment_of(node):
                variables.update(dict.fromkeys(assignment[0], found))
                return

    def _literals(self, expression: Node, variables: MutableMapping[str, Literals]) -> Literals:
        found = literals_of([expression], variables)
        for data in self._data_files(found):
            found |= literals_of([data], {})
        return found

    def _rows(self, expression: Node) -> Iterator[Literals]:
        """Yields the rows of the tables in the expression, and of those in the data files that it names."""
        for root in (expression, *self._data_files(literals_of([expression], {}))):
            for node in walk(root, lambda each: not _is_row(each)):
                if _is_row(node):
                    yield literals_of([node], self._shared)

    def _data_files(self, found: Literals) -> Iterator[Node]:
        for name in found.values:
            data = self._read_data(name) if isinstance(name, str) else None
            if data and (root := parse("javascript", _as_javascript(name, data))):
                yield root


def _as_javascript(name: object, data: bytes) -> bytes:
    """Returns JSON as an expression, and any other data as a table with a row for each line."""
    if str(name).endswith(".json"):
        return b"(" + data + b")"
    rows = (re.split("[,\t]", line) for line in data.decode(errors="replace").splitlines())
    cells = [[float(cell) if re.fullmatch(r" ?\d{1,20}(\.\d{1,20})?", cell) else cell for cell in row] for row in rows]
    return json.dumps(cells, ensure_ascii=False).encode()


def _is_row(node: Node) -> bool:
    """Whether the node is a collection or a call's arguments that is an element of another collection."""
    if node.type not in COLLECTIONS and node.type not in ARGUMENTS:
        return False
    parent = node.parent
    if parent and parent.type in ("literal_element", "call", "call_expression"):
        parent = parent.parent
    if parent and parent.type == "keyed_element":
        parent = parent.parent
    return bool(parent and parent.type in COLLECTIONS and parent.named_child_count > 1)


def _statements(root: Node) -> Iterator[Node]:
    """Yields the largest parts of the code that hold no block."""
    nodes = [*walk(root)]
    compound: set[int] = set()
    for node in reversed(nodes):
        if node.type in BLOCKS or any(child.id in compound for child in node.children):
            compound.add(node.id)
    if root.id not in compound:
        yield root
        return
    yield from (
        node for node in walk(root, lambda each: each.id in compound) if node.id not in compound and node.is_named
    )
