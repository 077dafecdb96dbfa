"""Finds the places where code chooses by literals: conditions, arms of a match or a switch, and entries of a table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loops.checks.special_cases import literals
from loops.checks.special_cases.examples import is_rust_test
from loops.checks.special_cases.literals import Literals, Value, literals_of, nodes_of, value_of
from loops.checks.syntax.parsing import lines_of, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

CONDITIONALS = {"if_statement", "elif_clause", "if_expression", "ternary_expression"}
ARMS = {"case_clause", "switch_case", "expression_case", "match_arm", "switch_block_statement_group", "switch_rule"}
ENTRIES = {"pair", "keyed_element"}
PAIRS = {"tuple", "array", "tuple_expression"}
BLOCKS = {"block", "statement_block", "statement_list", "else_clause"}
# The methods with which Java and Rust fill a map.
PUTS = {"put", "of", "entry", "insert"}
FAILS = re.compile(r"(?:raise|throw|panic)\b|.{0,40}(?:Err\(|errors\.New|Errorf)")
TRUTHS = {"true": 1.0, "false": 0.0}
EQUALITY = re.compile(r"[=!]=|equal|\.eq\(", re.IGNORECASE)
ORDERINGS = {"<", "<=", ">", ">="}
# The names that a constant may use: types, and the wrappers of a value.
WRAPPER = re.compile(
    r"[A-Z].*|_|vec|from|of|asList|new|valueOf|to_string|to_owned|into|list|tuple|set|dict|float|int|str"
)


@dataclass(frozen=True)
class Branch:
    """A choice by literals. `answer` has the values that it then gives, or none if it computes its result."""

    line: int
    condition: Literals
    answer: frozenset[Value]
    # For an arm or an entry, the position of its match or table, and how many arms or entries that has.
    table: int | None = None
    table_size: int = 1


def code_of(root: Node) -> Iterator[Node]:
    """Yields the file's nodes, without Rust's tests and without the parts of strings."""
    return walk(root, lambda node: node.type not in literals.STRINGS and not is_rust_test(node))


def branches_in(nodes: Sequence[Node], is_late: Callable[[], bool]) -> Iterator[Branch]:
    """Yields the branches among all the nodes of a file, until `is_late` says that the time is up."""
    constants = _constants(nodes, is_late)
    for node in nodes:
        for conditions, result, table in _choices(node):
            if is_late():
                return
            condition = literals_of(conditions, constants)
            if condition.values and not any(map(_is_a_range, conditions)):
                place = (table.start_byte, table.named_child_count) if table else (None, 1)
                if not any(EQUALITY.search(text_of(each)) for each in conditions):
                    # A collection in such a condition lists the allowed values, and is no input.
                    condition = Literals(condition.values)
                yield Branch(lines_of(node)[0], condition, _answer(result, constants), *place)


def _choices(node: Node) -> Iterator[tuple[list[Node], Node | None, Node | None]]:
    """Yields the node's condition, what it does if that holds, and the match or table that it is a part of."""
    field = node.child_by_field_name
    if node.type in CONDITIONALS and (condition := field("condition")):
        yield [condition], field("consequence"), None
        otherwise = field("alternative")
        if otherwise and "!" in text_of(condition):
            yield [condition], otherwise, None
    elif node.type == "conditional_expression" and len(parts := _parts(node)) == 3:
        yield [parts[1]], parts[0], None
        if "!=" in text_of(parts[1]):
            yield [parts[1]], parts[2], None
    elif node.type in ARMS and len(parts := _parts(node)) > 1:
        statements = [part for part in parts if part.type != "break_statement"]
        yield parts[:1], statements[-1], node.parent
    elif (node.type in ENTRIES or _is_pair_in_a_list(node)) and len(parts := _parts(node)) == 2:
        yield parts[:1], parts[1], node.parent
    elif node.type in literals.ARGUMENTS and node.prev_sibling and _last_word(node.prev_sibling) in PUTS:
        parts = _parts(node)
        for key, value in zip(parts[::2], parts[1::2], strict=False):
            yield [key], value, None


def _is_a_range(condition: Node) -> bool:
    """Whether the condition compares by size, and so holds for many inputs."""
    spans = (node for node in nodes_of(condition) if node.type == "range_pattern")
    if any(len({value_of(end) for end in span.named_children}) > 1 for span in spans):
        return True
    comparisons = (node for node in nodes_of(condition) if node.type in ("comparison_operator", "binary_expression"))
    return any(part.type in ORDERINGS for node in comparisons for part in node.children)


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type]


def _last_word(node: Node) -> str:
    return text_of(node.children[-1] if node.child_count else node)


def _is_pair_in_a_list(node: Node) -> bool:
    """Whether the node is an element of a list of pairs from which a map is made."""
    table = node.parent if node.type in PAIRS else None
    arguments = table.parent if table and table.type in literals.COLLECTIONS else None
    callee = arguments.prev_sibling if arguments and arguments.type in literals.ARGUMENTS else None
    return callee is not None and _last_word(callee) in ("dict", "Map", "from", "fromEntries")


def _answer(result: Node | None, constants: Mapping[str, Literals]) -> frozenset[Value]:
    """Returns the values of the constant that the code returns, prints or assigns as its last step."""
    while result and result.type in BLOCKS:
        steps = [part for part in _parts(result) if text_of(part) not in ("return", "return;", "break", "break;")]
        result = steps[-1] if steps else None
    if result is None or result.descendant_count > literals.MAX_NODES or FAILS.match(text_of(result)):
        return frozenset()
    if result.type == "expression_statement" and result.named_child_count:
        result = result.named_children[0]
    if assignment := literals.assignment_of(result):
        result = assignment[1]
    if not _is_constant(result, constants):
        return frozenset()
    truths = frozenset(TRUTHS[node.type] for node in nodes_of(result) if node.type in TRUTHS)
    return literals_of([result], constants).values or truths


def _is_constant(expression: Node, constants: Mapping[str, Literals]) -> bool:
    for node in nodes_of(expression):
        if node.type in ("self", "this") or any(
            part.type in ("interpolation", "template_substitution") for part in node.children
        ):
            return False
        name = text_of(node) if node.type == "identifier" else ""
        is_keyword = node.parent is not None and node.parent.type == "keyword_argument" and node.prev_sibling is None
        if name and not (name in constants or is_keyword or name == "print" or WRAPPER.fullmatch(name)):
            return False
    return True


def _constants(nodes: Sequence[Node], is_late: Callable[[], bool]) -> dict[str, Literals]:
    """Returns the literals of each variable that is assigned only once, and from a constant."""
    assigned: dict[str, Node | None] = {}
    for names, value in filter(None, map(literals.assignment_of, nodes)):
        assigned |= {name: None if name in assigned else value for name in names}
    return {
        name: literals_of([value], {})
        for name, value in assigned.items()
        if value and not is_late() and value.descendant_count <= literals.MAX_NODES and _is_constant(value, {})
    }


def values_in(nodes: Sequence[Node]) -> set[Value]:
    return {value for node in nodes if (value := value_of(node)) is not None}
