"""Rust, with Cargo's runner, rstest and test-case."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import NOTHING, Term, joined

if TYPE_CHECKING:
    from tree_sitter import Node

TEST_ATTRIBUTE = re.compile(r"(\w+_)?test|rstest|test_case|test_matrix|bench|quickcheck|proptest")
# Attributes that do not change what a test does.
INERT_ATTRIBUTES = frozenset(
    {"allow", "warn", "deny", "expect", "doc", "inline", "track_caller", "must_use", "rustfmt"}
)


class Rust(Dialect):
    KINDS = {
        **dict.fromkeys(("identifier", "type_identifier", "self", "shorthand_field_identifier"), "name"),
        "field_identifier": "property",
        "index_expression": "index",
        "array_expression": "list",
        "declaration_list": "block",
        "if_expression": "if",
        "use_declaration": "import",
        "attribute_item": "prefix",
        "reference_expression": "conversion",
        **dict.fromkeys(("string_literal", "raw_string_literal"), "string"),
        **dict.fromkeys(("field_expression", "scoped_identifier", "scoped_type_identifier"), "member"),
        **dict.fromkeys(("call_expression", "macro_invocation"), "call"),
        **dict.fromkeys(("function_item", "closure_expression"), "function"),
        **dict.fromkeys(("mod_item", "impl_item"), "class"),
        **dict.fromkeys(("let_declaration", "const_item", "static_item"), "declare"),
        **dict.fromkeys(("assignment_expression", "compound_assignment_expr"), "assign"),
        **dict.fromkeys(("for_expression", "while_expression", "loop_expression"), "loop"),
        **dict.fromkeys(("return_expression", "break_expression", "continue_expression"), "exit"),
    }
    ROLES = {
        "field_expression.value": "object",
        "field_expression.field": "property",
        "macro_invocation.macro": "function",
        **{f"scoped_{kind}.path": "object" for kind in ("identifier", "type_identifier")},
        **{f"scoped_{kind}.name": "property" for kind in ("identifier", "type_identifier")},
        **{f"{kind}.pattern": "left" for kind in ("let_declaration", "for_expression")},
        **{f"{kind}.name": "left" for kind in ("const_item", "static_item")},
        **{f"{kind}.value": "right" for kind in ("let_declaration", "for_expression", "const_item", "static_item")},
    }
    IGNORED = frozenset({"empty_statement", "visibility_modifier"})
    DEFINITIONS = frozenset(
        {
            *"struct_item enum_item union_item trait_item type_item macro_definition".split(),
            *"extern_crate_declaration foreign_mod_item macro_items".split(),
        }
    )
    CASE_DECORATORS = frozenset({"case", "test_case"})
    STOPPERS = re.compile(r"(std\.)?process\.exit")

    def keeps(self, punctuation: str, parent: str) -> bool:
        return parent.startswith("token_")

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        kind = node.type
        if term.kind == "member":
            term["property"].kind = "property"
        elif kind == "token_tree":
            return _token_tree(term)
        elif kind == "macro_invocation":
            return self._macro(term, node)
        elif kind in ("attribute_item", "inner_attribute_item"):
            term.children = term.children[-1].children
            if term.children[0].path[0] in INERT_ATTRIBUTES:
                return NOTHING
            name = term.children[0].path
            term.children[0].role = "function"
            if name[0] in self.CASE_DECORATORS and len(name) > 1:
                term.text, term.children[0] = name[1], Term("name", name[0], role="function")
        elif kind == "array_type":
            # The length in a table's type grows with the table.
            term.children = [each for each in term.children if each.role != "length"]
        elif kind == "array_expression" and term["length"]:
            term.kind = kind
        return term

    def _macro(self, call: Term, node: Node) -> Term:
        tokens = call.children[-1].playing("arguments")
        if call["function"].text == "vec" and not any(
            each.text == ";" for part in tokens.children for each in part.children
        ):
            tokens.start, tokens.text = call.start, "vec"
            return tokens
        holder = node.parent.parent if node.parent and node.parent.type == "expression_statement" else node.parent
        if holder and holder.type in ("source_file", "declaration_list"):
            call.kind = "macro_items"
        return call

    def test_name(self, term: Term) -> str:
        if term.kind == "macro_items":
            first = next((each.text for each in term["arguments"].walk() if each.kind == "name"), "")
            is_one = term["arguments"].text == "("
            return (
                "" if term.path[-1] in ("thread_local", "lazy_static") else f"{term.path[-1]}! {first * is_one}".strip()
            )
        is_test = term.kind == "function" and any(TEST_ATTRIBUTE.fullmatch(each.path[-1]) for each in term.decorators)
        return term["name"].text if is_test else ""

    def group_name(self, term: Term) -> str:
        if term.kind != "class":
            return ""
        return term["name"].text or " for ".join(
            "".join(each.text for each in term[role].walk()) for role in ("trait", "type") if term[role]
        )

    def imports(self, term: Term) -> Iterator[Import]:
        condition = "".join(each.key.hex() for each in term.decorators)
        stack: list[tuple[tuple[str, ...], Term]] = [((), term["argument"])]
        while stack:
            prefix, tree = stack.pop()
            if tree.kind == "use_list":
                stack += [(prefix, each) for each in tree.children]
            elif tree.kind == "scoped_use_list":
                stack.append(((*prefix, *_segments(tree["path"])), tree["list"]))
            else:
                *module, item = ("", *prefix, *_segments(tree["path"] or tree))
                if item == "self" and len(module) > 1:
                    item = module.pop()
                yield Import(tree["alias"].text or item, "::".join(module[1:]), "" if item == "*" else item + condition)

    def runs_cases(self, term: Term) -> bool:
        holder = term.up
        if holder.kind == "decorator":
            return holder.path[-1] == "values"
        return holder.kind == "macro_items" and term.text == "{"

    def is_shared(self, name: str) -> bool:
        return name.isupper()

    def reach(self, member: Term, old: Term) -> str:
        if member.kind == "inner_attribute_item" and old:
            return f"`#![{member.path[0]}]` applies to the old tests too"
        for each in member.decorators:
            if each.path[-1] in ("ctor", "dtor", "global_allocator") or (old and each.path[-1] == "macro_use"):
                return f"`#[{each.path[-1]}]` acts on other tests"
        if old.up["trait"]:
            return f"`{member['name'].text}` overrides a method of the trait"
        return ""


def _segments(path: Term) -> list[str]:
    return [each.text for each in path.walk() if each.text not in ("", "::")]


def _token_tree(tree: Term) -> Term:
    """Returns a macro's tokens as a list of its comma-separated parts, with method calls put together."""
    opening, *tokens, _ = tree.children
    parts: list[list[Term]] = [[]]
    for token in tokens:
        part = parts[-1]
        if token.kind == "token" and token.text == ",":
            parts.append([])
        elif token.kind == "name" and len(part) > 1 and part[-1].text in (".", "::") and part[-1].kind == "token":
            token.kind = "property"
            part[-2:] = [joined("member", part[-2].playing("object"), part[-1], token.playing("property"))]
        elif token.kind == "list" and token.text == "(" and part and part[-1].kind in ("name", "member"):
            part[-1] = joined("call", part[-1].playing("function"), token.playing("arguments"))
        else:
            part.append(token)
            if opening.text == "{" and (token.kind, token.text) in (("token", ";"), ("list", "{")):
                parts.append([])
    tree.kind, tree.text = "list", opening.text
    tree.children = [joined("tokens", *part) for part in parts if part]
    return tree
