"""JavaScript and TypeScript, with Jest, Vitest, Mocha, AVA, tap and Node's own runner."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax import names
from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import Term, is_function, joined, unquoted

if TYPE_CHECKING:
    from tree_sitter import Node

HOOK = re.compile(r"(before|after)(Each|All)?|setup|teardown|suiteSetup|suiteTeardown")
GROUPS = frozenset({"describe", "suite", "context", "xdescribe", "fdescribe"})
TESTS = frozenset({"it", "test", "specify", "bench", "xit", "xtest", "fit"})
# Calls that the runner moves to the top of the file, or that set something for all of it.
FILE_WIDE = re.compile(
    r"(vi|jest)\.(mock|unmock|hoisted|setMock|enableAutomock|retryTimes)|mock\.module|expect\.(extend|add\w+)"
)
# These runners load all test files into one process, and a hook at the top of one file runs for all of them.
SHARED_PROCESS = frozenset({"mocha", "_mocha", "jasmine", "karma", "--no-isolate"})
GLOBALS = frozenset({"global", "globalThis", "window", "document", "process", "console", "navigator"})
# Jest hands the same copy of Node's own modules to all the test files of a worker. Tests lean on these.
NODE_MODULE = re.compile(
    r"(assert|buffer|child_process|crypto|dns|events|fs|https?2?|module|net|os|path|process|stream|test|timers|url|util"
    r"|vm|zlib)(/.*)?"
)
# The module that exports each runner's globals.
RUNNER_OF_MODULE = {"vitest": "vitest", "@jest/globals": "jest"}


class JavaScript(Dialect):
    KINDS = {
        **dict.fromkeys(("identifier", "type_identifier", "shorthand_property_identifier", "this"), "name"),
        "shorthand_property_identifier_pattern": "name",
        "property_identifier": "property",
        **dict.fromkeys(("member_expression", "nested_identifier", "nested_type_identifier"), "member"),
        "subscript_expression": "index",
        "call_expression": "call",
        "variable_declarator": "declare",
        "if_statement": "if",
        "export_clause": "fields",
        "try_statement": "try",
        "import_statement": "import",
        **dict.fromkeys(("array", "object"), "list"),
        **dict.fromkeys(("statement_block", "class_body"), "block"),
        **dict.fromkeys(("lexical_declaration", "variable_declaration"), "declarations"),
        **dict.fromkeys(("assignment_expression", "augmented_assignment_expression", "update_expression"), "assign"),
        **dict.fromkeys(("function_declaration", "function_expression", "arrow_function"), "function"),
        **dict.fromkeys(("generator_function_declaration", "generator_function", "method_definition"), "function"),
        **dict.fromkeys(("class_declaration", "abstract_class_declaration"), "class"),
        **dict.fromkeys(("for_statement", "for_in_statement", "while_statement", "do_statement"), "loop"),
        **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), "exit"),
        **dict.fromkeys(("as_expression", "satisfies_expression", "non_null_expression"), "conversion"),
    }
    ROLES = {
        "variable_declarator.name": "left",
        "variable_declarator.value": "right",
        "nested_type_identifier.module": "object",
        "nested_type_identifier.name": "property",
        "catch_clause.parameter": "parameters",
        "required_parameter.value": "default",
    }
    DIRECTIVE = re.compile(r"@ts-(expect-error|ignore|nocheck)|@(jest|vitest)-environment.*")
    DEFINITIONS = frozenset(
        {
            *"type_alias_declaration interface_declaration enum_declaration function_signature".split(),
            *"ambient_declaration export_statement internal_module".split(),
        }
    )
    PATCHES = {
        **dict.fromkeys(("vi.spyOn", "jest.spyOn"), "mockRestore restoreAllMocks using"),
        **dict.fromkeys(("sinon.stub", "sinon.replace", "mock.method"), "restore restoreAll reset"),
        "useFakeTimers": "useRealTimers restore",
        "stubGlobal": "unstubAllGlobals",
    }
    STOPPERS = re.compile(r"process\.(exit|reallyExit)|(f(it|describe)|(\w+\.)+(only|runOnly))(\.\w+)*")
    HOISTS = True

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        kind = node.type
        if kind == "string" or (
            kind == "template_string" and all(each.type != "template_substitution" for each in node.children)
        ):
            content = source[term.start + 1 : term.end - 1].decode("utf-8", "backslashreplace")
            return Term("string", unquoted(content.replace("\r\n", "\n")), start=term.start, end=term.end)
        if kind == "jsx_text":
            term.text = re.sub(r"\s*\n\s*", " ", re.sub(r"\A\s*\n\s*|\n\s*\Z", "", term.text))
            term.kind = term.kind if term.text else ""
        elif kind in ("nested_identifier", "nested_type_identifier"):
            term.children[-1].kind = "property"
        elif kind == "pair" and term["key"].kind == "string":
            term["key"].kind = "property"
        elif kind == "call_expression" and term["arguments"].kind == "template_string" and term.path[-1] == "each":
            term.children[-1] = _rows(term["arguments"], source)
        elif term.kind == "list":
            term.text = kind
        elif kind == "unary_expression" and term["operator"].text == "delete":
            term.kind, term["argument"].role = "assign", "left"
        elif kind in ("required_parameter", "formal_parameters", "arrow_function"):
            return _parameters(term)
        elif kind == "export_statement" and term["declaration"]:
            term["declaration"].start = term.start
            return term["declaration"]
        return _declaration(term) if term.kind == "declarations" else term

    def _children(self, node: Node, source: bytes) -> list[Term]:
        children = super()._children(node, source)
        if node.type not in ("program", "statement_block"):
            return children
        # `var a, b` is read as two declarations, so that it can gain a third.
        return [part for each in children for part in (each.children if each.kind == "declarations" else [each])]

    def test_name(self, term: Term) -> str:
        if term.kind != "call" or term.role == "function":
            return ""
        path, arguments = term.path, term.arguments
        if (
            not arguments
            or GROUPS.intersection(path)
            or any(map(HOOK.fullmatch, path))
            or path[-1] in ("use", "extend")
        ):
            return ""
        is_titled = arguments[0].kind in ("string", "template_string")
        has_body = any(map(is_function, arguments))
        is_named_so = path[0] in TESTS or (path[0] in ("t", "tap", "Deno", "QUnit") and path[1:2] == ("test",))
        is_variant = is_titled and has_body and len(path) == 1 and re.match(r"(it|test)[A-Z_]|\w+(It|Test)$", path[0])
        return _title(term) if (is_named_so and (is_titled or has_body or len(arguments) > 1)) or is_variant else ""

    def group_name(self, term: Term) -> str:
        if term.kind == "call" and term.role != "function" and any(map(is_function, term.arguments)):
            path = term.path
            return (
                _title(term)
                if path[0] in GROUPS or path[0].startswith("describe") or path[:2] == ("test", "describe")
                else ""
            )
        return super().group_name(term)

    def imports(self, term: Term) -> Iterator[Import]:
        yield from (Import("", directive) for directive in _file_directives(term))
        module = next((each.text for each in term.walk() if each.kind == "string"), "").removeprefix("node:")
        if term["left"]:
            item = ".".join(term["right"].path[1:])
            parts = term["left"].children if term["left"].kind == "object_pattern" else []
            for part in parts:
                yield from (
                    Import(name, module, f"{item}.{part['key'].text or name}".lstrip("."))
                    for name in names.in_pattern(part)
                )
            if not parts:
                yield from (Import(name, module, item or "default") for name in names.in_pattern(term["left"]))
            return
        bound = [each for each in term.walk() if each.kind == "name" and not (each.role == "name" and each.up["alias"])]
        for each in bound:
            yield Import(each.text, module, each.up["name"].text or "default")
        if not bound:
            yield Import("", module)

    def runs_cases(self, term: Term) -> bool:
        if term.up.kind == "assign":
            # A helper's list of exports may grow in the same way.
            return term.up["left"].path == ("module", "exports")
        call = term.up.up
        return call.kind == "call" and call.path[-1] in ("each", "for") and call.role == "function"

    def is_shared(self, name: str) -> bool:
        is_new_and_alone = self.path not in self.project.paths and SHARED_PROCESS.isdisjoint(self.project.words)
        return not (is_new_and_alone and name in GLOBALS)

    def is_private(self, imported: Import) -> bool:
        return self.path in self.project.isolated and not NODE_MODULE.fullmatch(imported.module)

    def is_ambient(self, imported: Import) -> bool:
        return imported.name == imported.item and RUNNER_OF_MODULE.get(imported.module) in self.project.words

    def reach(self, member: Term, old: Term) -> str:
        is_alone = not old and SHARED_PROCESS.isdisjoint(self.project.words)
        if member.kind == "call" and not is_alone and (hook := next(filter(HOOK.fullmatch, member.path[:3]), "")):
            return f"`{hook}` runs for other tests too"
        if self.path.endswith(".snap") and any(
            each.up.key == member["left"].key for each in old.mentions.get("exports", [])
        ):
            return "it defines a snapshot a second time"
        if old and (directives := _file_directives(member)):
            return f"`{directives[0]}` applies to the old tests too"
        for term in member.walk():
            if term.kind == "call" and old and FILE_WIDE.fullmatch(".".join(term.path)):
                return f"`{'.'.join(term.path)}` acts on the old tests too"
            is_option = term.kind == "pair" and term["key"].text == "only" and term.up.up.role == "arguments"
            if is_option and (self.test_name(term.up.up.up) or self.group_name(term.up.up.up)):
                return "`only` can keep other tests from running"
        return ""


def _file_directives(term: Term) -> list[str]:
    """Returns the comments above the term that apply to the whole file."""
    return [each.text for each in term.decorators if each.text not in ("@ts-expect-error", "@ts-ignore")]


def _parameters(term: Term) -> Term:
    """Gives `x => ...` and `(x) => ...` the same form."""
    if term.kind == "required_parameter":
        return term.children[0] if len(term.children) == 1 else term
    if term.kind == "formal_parameters":
        term.children = [each.playing("") for each in term.children]
    elif only := term["parameter"]:
        term.children[term.children.index(only)] = joined("formal_parameters", only.playing("")).playing("parameters")
    return term


def _rows(template: Term, source: bytes) -> Term:
    """Returns the arguments of a call of `each` whose table is a template, as a list of that table's rows."""
    text = source[template.start + 1 : template.end - 1].decode("utf-8", "backslashreplace")
    heading, *rows = re.split(r"\n(?=[ \t]*\$\{)", text.strip())
    cells = (
        Term("string", "|".join(map(str.strip, row.split("|"))), start=template.start, end=template.end) for row in rows
    )
    table = Term("list", "".join(heading.split()), list(cells), start=template.start, end=template.end)
    return joined("arguments", table).playing("arguments")


def _title(call: Term) -> str:
    first = call.arguments[0]
    return first.text or "".join(each.text for each in first.walk(is_function) if each.kind != "token") or call.path[0]


def _declaration(term: Term) -> Term:
    """Returns the variables of a `var`, `let` or `const`. One whose value comes from `require` is an import."""
    variables = [each for each in term.children if each.kind == "declare"]
    for each in variables:
        value = each["right"]
        while value.kind == "member":
            value = value["object"]
        if value.kind == "call" and value["function"].text == "require":
            each.kind = "import"
    if len(variables) == 1:
        variables[0].start, variables[0].end = term.start, term.end
        return variables[0]
    term.children = variables
    return term
