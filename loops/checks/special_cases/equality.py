"""Finds equalities that hold whatever they are given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax.parsing import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# The methods that assertions call, each with the answer that means "equal".
EQUAL = {
    **dict.fromkeys(("__eq__", "equals", "eq", "Equal", "Equals", "asymmetricMatch"), True),
    **dict.fromkeys(("__ne__", "ne"), False),
}
FUNCTIONS = {
    *["function_definition", "lambda", "method_definition", "method_declaration", "function_item"],
    *["arrow_function", "function_expression", "lambda_expression", "closure_expression", "func_literal"],
}
NAMINGS = {"assignment", "assignment_expression", "pair", "field_definition", "public_field_definition"}
FAILURES = {"raise_statement", "throw_statement", "assert_statement", "macro_invocation"}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def always_equal(nodes: Iterable[Node]) -> Iterator[tuple[str, Node]]:
    """Yields the name and the node of each equality method whose every result says "equal"."""
    for node in nodes:
        if node.is_named and node.type in FUNCTIONS and (name := _name(node)) in EQUAL:
            results = _results(node)
            if results and all(_truth(result) is EQUAL[name] for result in results):
                yield name, node


def _name(function: Node) -> str:
    """Returns the function's own name, or else that of the attribute or key to which it is assigned."""
    name = function.child_by_field_name("name")
    if name is None and function.parent and function.parent.type in NAMINGS:
        name = function.parent.named_children[0]
    return text_of(name).strip("\"'").rpartition(".")[2]


def _results(function: Node) -> list[Node | None]:
    """Returns the expressions that the function can return. None stands for any other way for it to end."""
    body = function.child_by_field_name("body")
    if body is None or body.type not in ("block", "statement_block"):
        return [body]
    results: list[Node | None] = []
    for node in walk(body, lambda each: each.type not in FUNCTIONS):
        if node.type in ("return_statement", "return_expression"):
            results.append(_last_part(node))
        elif node.type in FAILURES:
            results.append(None)
    last = _last_part(body)
    while last and last.type in ("statement_list", "expression_statement"):
        last = _last_part(last)
    if last is None or last.type not in ("return_statement", "return_expression"):
        results.append(last if function.type == "function_item" else None)
    return results


def _last_part(node: Node) -> Node | None:
    return next((child for child in reversed(node.named_children) if "comment" not in child.type), None)


def _truth(expression: Node | None) -> bool | None:
    """Returns the expression's truth value if it is fixed, and otherwise None."""
    if expression is None:
        return None
    if expression.type in ("parenthesized_expression", "expression_list"):
        return _truth(_last_part(expression))
    if expression.type in ("not_operator", "unary_expression") and expression.children[0].type in ("not", "!"):
        operand = _truth(_last_part(expression))
        return None if operand is None else not operand
    if text_of(expression.child_by_field_name("operator")) in ("or", "||"):
        return any(map(_truth, expression.named_children)) or None
    return TRUTH.get(text_of(expression).lower())
