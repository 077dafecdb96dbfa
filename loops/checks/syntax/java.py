"""Java, with JUnit and TestNG."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import NOTHING, Term, is_function, joined

if TYPE_CHECKING:
    from tree_sitter import Node

TESTS = frozenset({"Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Theory", "Property"})
HOOK = re.compile(
    r"(Before|After)(Each|All|Class|Method|Test|Suite|Groups)?|(Class)?Rule|RegisterExtension|Override|Mock(ito)?Bean"
)
SOURCES = frozenset({"CsvSource", "ValueSource", "MethodSource", "FieldSource"})
PROVIDERS = frozenset({"Parameters", "DataProvider", "DataPoints"})
# Annotations that do not change what a test does.
INERT_ANNOTATIONS = frozenset({"SuppressWarnings", "Deprecated", "SafeVarargs", "CanIgnoreReturnValue"})


class Java(Dialect):
    KINDS = {
        **dict.fromkeys(("identifier", "type_identifier", "this"), "name"),
        "field_access": "member",
        "array_access": "index",
        "method_invocation": "call",
        "variable_declarator": "declare",
        "string_literal": "string",
        "if_statement": "if",
        "import_declaration": "import",
        "array_creation_expression": "conversion",
        **dict.fromkeys(("annotation", "marker_annotation"), "decorator"),
        **dict.fromkeys(("array_initializer", "element_value_array_initializer"), "list"),
        **dict.fromkeys(("class_body", "interface_body", "constructor_body"), "block"),
        **dict.fromkeys(("method_declaration", "constructor_declaration", "lambda_expression"), "function"),
        **dict.fromkeys(
            ("class_declaration", "interface_declaration", "record_declaration", "enum_declaration"), "class"
        ),
        **dict.fromkeys(("local_variable_declaration", "field_declaration", "constant_declaration"), "declarations"),
        **dict.fromkeys(("assignment_expression", "update_expression"), "assign"),
        **dict.fromkeys(("try_statement", "try_with_resources_statement"), "try"),
        **dict.fromkeys(("for_statement", "enhanced_for_statement", "while_statement", "do_statement"), "loop"),
        **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), "exit"),
    }
    ROLES = {
        "field_access.field": "property",
        "array_access.array": "object",
        "class_declaration.superclass": "bases",
        **{f"{kind}.name": "left" for kind in ("variable_declarator", "enhanced_for_statement")},
        **{f"{kind}.value": "right" for kind in ("variable_declarator", "enhanced_for_statement")},
        **{f"{kind}.name": "function" for kind in ("annotation", "marker_annotation")},
    }
    FLATTENED = frozenset({"modifiers"})
    IGNORED = frozenset({"throws"})
    DEFINITIONS = frozenset({"annotation_type_declaration"})
    CASE_DECORATORS = SOURCES | {"NullSource", "EmptySource", "NullAndEmptySource"}
    PATCHES = {
        "System.setProperty": "clearProperty getProperty setProperties",
        "setDefault": "getDefault",
        "System.setOut": "out",
    }
    STOPPERS = re.compile(r"System\.exit|Runtime\.getRuntime\.(exit|halt)")

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        if term.kind == "member":
            term["property"].kind = "property"
        elif term.kind == "call":
            return _call(term)
        elif term.kind == "decorator":
            return _annotation(term)
        elif term.kind == "declarations":
            variables = [each for each in term.children if each.kind == "declare"]
            if len(variables) == 1:
                term.kind = "declare"
                term.children = [each for each in term.children if each.kind != "declare"] + variables[0].children
        return term

    def test_name(self, term: Term) -> str:
        if term.kind != "function" or not term["name"]:
            return ""
        name = term["name"].text
        is_junit_3 = name.startswith("test") and not term["parameters"].children and bool(term.up.up["bases"])
        return name if is_junit_3 or any(_name(each) in TESTS for each in term.decorators) else ""

    def imports(self, term: Term) -> Iterator[Import]:
        *module, item = (
            "*" if each.kind == "asterisk" else each.text for each in term.walk() if each.kind in ("name", "asterisk")
        )
        yield Import(item, ".".join(module), "" if item == "*" else item)

    def runs_cases(self, term: Term) -> bool:
        holder = term.up.up.up if term.up.kind == "element_value_pair" else term.up.up
        if holder.kind == "decorator":
            return _name(holder) in SOURCES and term.up["key"].text not in ("nullValues",)
        if term.up.kind == "list" and len(term.up.children) == 1 and term.kind == "conversion":
            return self.runs_cases(term.up)
        method = next(filter(is_function, term.ancestors()), NOTHING)
        return term.up.kind == "exit" and self._provides_cases(method)

    def _provides_cases(self, method: Term) -> bool:
        """Whether the method gives a parametrised test its cases, and nothing calls it."""
        name, members = method["name"].text, method.up.children
        if any(_name(each) in PROVIDERS for each in method.decorators):
            return True
        if any(each.role == "function" for each in method.up.mentions.get(name, [])):
            return False
        sources = ((test, each) for test in members for each in test.decorators if _name(each) == "MethodSource")
        return any(
            test["name"].text == name or any(term.text == f'"{name}"' for term in each.walk()) for test, each in sources
        )

    def is_shared(self, name: str) -> bool:
        # Each test gets its own instance of its class, so only static state is shared.
        return name[:1].isupper()

    def reach(self, member: Term, old: Term) -> str:
        if not old.up:
            hooks = (_name(each) for each in member.walk() if each.kind == "decorator")
            return next(
                (f"`@{each}` runs for other tests too" for each in hooks if each in ("BeforeSuite", "BeforeTest")), ""
            )
        for name in map(_name, member.decorators):
            if HOOK.fullmatch(name) and member["type"].text != "TemporaryFolder":
                return f"`@{name}` acts on the old tests too"
        is_constructor = member.kind == "function" and not member["type"]
        if (
            member.kind == "block"
            or member["name"].text in ("setUp", "tearDown", "runTest", "runBare", "suite")
            or (is_constructor and any(map(self.test_name, old.children)))
        ):
            return "it adds set-up code that runs for the old tests too"
        return ""


def _name(annotation: Term) -> str:
    name = annotation["function"]
    return name.text or name["name"].text


def _call(term: Term) -> Term:
    """Gives a call the shared form. A call that only makes a list of its arguments becomes that list."""
    receiver, name, arguments = term["object"], term["name"], term["arguments"]
    is_list = (receiver.text, name.text) in (
        ("Stream", "of"),
        ("List", "of"),
        ("Set", "of"),
        ("Arrays", "asList"),
        ("", "asList"),
    )
    if is_list:
        return Term("list", f"{receiver.text}.{name.text}", arguments.children, start=term.start, end=term.end)
    if receiver:
        name.kind = "property"
        name = joined("member", receiver, name.playing("property"))
    term.children = [
        name.playing("function"),
        *(each for each in term.children if each.role == "type_arguments"),
        arguments,
    ]
    return term


def _annotation(term: Term) -> Term:
    if _name(term) in INERT_ANNOTATIONS:
        return NOTHING
    for pair in term.arguments:
        rows = pair["value"]
        if pair["key"].text == "textBlock" and rows.kind == "string":
            lines = filter(None, map(str.strip, rows.text.strip('"').splitlines()))
            rows.kind, rows.text, rows.children = (
                "list",
                "",
                [Term("string", line, start=rows.start, end=rows.end) for line in lines],
            )
    return term
