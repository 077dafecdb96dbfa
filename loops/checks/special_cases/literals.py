"""Reads the literals in a syntax tree, in one form for all languages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from loops.checks.syntax.parsing import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

Value = str | float

# Only this many nodes of one expression are read, and only this many of its values are kept.
MAX_NODES, MAX_VALUES = 1000, 100

STRINGS = {
    *["string", "template_string", "string_literal", "raw_string_literal", "interpreted_string_literal"],
    *["char_literal", "character_literal", "rune_literal"],
}
NUMBERS = {
    *["integer", "float", "number", "int_literal", "float_literal", "integer_literal"],
    *["decimal_integer_literal", "hex_integer_literal", "decimal_floating_point_literal"],
}
COLLECTIONS = {
    *["list", "tuple", "set", "dictionary", "array", "object", "literal_value", "array_expression", "tuple_expression"],
    *["array_initializer", "token_tree"],
}
ARGUMENTS = {"argument_list", "arguments"}
ASSIGNMENTS = {
    *["assignment", "assignment_expression", "assignment_statement", "variable_declarator", "short_var_declaration"],
    *["var_spec", "const_spec", "let_declaration", "const_item", "static_item"],
}
QUOTED = re.compile(r"""[A-Za-z]{0,2}#{0,9}("{3}|'{3}|["'`])(.*)\1#{0,9}""", re.DOTALL)
NUMBER_SUFFIX = re.compile(r"(?:[iuf](?:8|16|32|64|128|size)|[lLfFdDn])$")
# Every program has these, so sharing one with a test means nothing.
COMMON: frozenset[Value] = frozenset({"", 0.0, 1.0})


@dataclass(frozen=True)
class Literals:
    """The strings and numbers of an expression. Signs are dropped."""

    values: frozenset[Value] = frozenset()
    # The values of each collection, and of each call's arguments, in their order.
    groups: frozenset[tuple[Value, ...]] = frozenset()

    def __or__(self, other: Literals) -> Literals:
        """Joins the two, unless the result would be too large to describe one case."""
        if len(self.values) + len(other.values) > MAX_VALUES or len(self.groups) + len(other.groups) > MAX_VALUES:
            return self
        return Literals(self.values | other.values, self.groups | other.groups)


def value_of(node: Node) -> Value | None:
    """Returns the value of a string or a number, or None for any other node. Escapes stay as they were written."""
    if not node.is_named:
        return None
    if node.type in STRINGS:
        quoted = QUOTED.fullmatch(text_of(node))
        return quoted[2].replace('\\"', '"').replace("\\'", "'") if quoted else None
    if node.type not in NUMBERS:
        return None
    digits = text_of(node).replace("_", "")
    try:
        return float(int(digits, 16) if digits[:2].lower() == "0x" else NUMBER_SUFFIX.sub("", digits))
    except (ValueError, OverflowError):
        return None


def nodes_of(expression: Node) -> Iterator[Node]:
    """Yields the expression's first MAX_NODES nodes, without the parts of its strings."""
    if expression.type in STRINGS:
        return iter([expression])
    return islice(walk(expression, lambda node: node.type not in STRINGS), MAX_NODES)


def literals_of(expressions: Iterable[Node], variables: Mapping[str, Literals]) -> Literals:
    """Returns the literals of the expressions, with those of the variables that they name."""
    values: list[Value] = []
    starts: list[int] = []
    groups = set()
    named = Literals()
    for expression in expressions:
        # In reverse order, all of a collection's values come before the collection itself.
        for node in reversed([*nodes_of(expression)]):
            if (value := value_of(node)) is not None:
                values.append(value)
                starts.append(node.start_byte)
            elif node.type in COLLECTIONS or node.type in ARGUMENTS:
                last = zip(values[: -MAX_VALUES - 1 : -1], starts[: -MAX_VALUES - 1 : -1], strict=True)
                groups.add(tuple(each for each, start in last if node.start_byte <= start < node.end_byte))
            elif node.type == "identifier" and text_of(node) in variables:
                named |= variables[text_of(node)]
    return Literals(frozenset(values), frozenset(filter(None, groups))) | named


def assignment_of(node: Node) -> tuple[list[str], Node] | None:
    """Returns the names that the node assigns to and the expression that it assigns, if it is an assignment."""
    if node.type not in ASSIGNMENTS:
        return None
    left = node.child_by_field_name("left") or node.child_by_field_name("name") or node.child_by_field_name("pattern")
    right = node.child_by_field_name("right") or node.child_by_field_name("value")
    if left is None or right is None:
        return None
    targets = left.named_children if left.type.endswith(("_list", "_pattern")) else [left]
    return [text_of(target) for target in targets if target.type == "identifier"], right
