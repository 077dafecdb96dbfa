"""Go, with its `testing` package and testify."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax import names
from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import NOTHING, Term

if TYPE_CHECKING:
    from tree_sitter import Node

TEST = re.compile(r"(Test|Benchmark|Fuzz|Example)(?![a-z])\w*")
SUITE_HOOK = re.compile(r"(Setup|TearDown)(Suite|Test|SubTest)|(Before|After)Test")
# Methods that formatting, comparing and encoding look for.
IMPLICIT_METHOD = re.compile(r"String|GoString|Error|Format|Equal|Is|As|Unwrap|(Unm|M)arshal\w+")
# A test file that declares one of these names changes its meaning in the whole package.
PREDECLARED = frozenset(
    {
        *"append cap clear close copy delete len make new panic recover true false nil iota error string".split(),
        *"bool int byte rune any float64 int64 uint".split(),
    }
)
OUTPUT = re.compile(rb"//\s*(?:unordered )?output:.*", re.IGNORECASE | re.DOTALL)


class Go(Dialect):
    KINDS = {
        **dict.fromkeys(("identifier", "type_identifier", "package_identifier"), "name"),
        "field_identifier": "property",
        "selector_expression": "member",
        "index_expression": "index",
        "call_expression": "call",
        "literal_value": "list",
        "composite_literal": "conversion",
        "keyed_element": "pair",
        "field_declaration_list": "fields",
        "for_statement": "loop",
        "if_statement": "if",
        "import_spec": "import",
        **dict.fromkeys(("interpreted_string_literal", "raw_string_literal"), "string"),
        **dict.fromkeys(("function_declaration", "method_declaration", "func_literal"), "function"),
        **dict.fromkeys(("short_var_declaration", "var_spec", "const_spec"), "declare"),
        **dict.fromkeys(("assignment_statement", "inc_statement", "dec_statement"), "assign"),
        **dict.fromkeys(("return_statement", "break_statement", "continue_statement", "goto_statement"), "exit"),
    }
    ROLES = {
        "selector_expression.operand": "object",
        "selector_expression.field": "property",
        "index_expression.operand": "object",
        **{f"{kind}_spec.name": "left" for kind in ("var", "const")},
        **{f"{kind}_spec.value": "right" for kind in ("var", "const")},
    }
    WRAPPERS = Dialect.WRAPPERS | {"expression_list", "literal_element"}
    FLATTENED = frozenset(
        {
            *"statement_list range_clause import_declaration import_spec_list var_declaration".split(),
            *"var_spec_list const_declaration type_declaration".split(),
        }
    )
    DIRECTIVE = re.compile(r"^//(go:(build|embed|linkname|debug)| ?\+build) .*")
    DEFINITIONS = frozenset({"type_spec", "type_alias"})
    PATCHES = {"os.Setenv": "Unsetenv Cleanup Getenv LookupEnv Clearenv", "os.Chdir": "Getwd", "flag.Set": "Cleanup"}
    STOPPERS = re.compile(r"(os|syscall)\.Exit")

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        kind = node.type
        if kind in self.FLATTENED:
            term.children = [each for each in term.children if each.kind != "token"]
            if kind == "const_declaration" and "iota" in term.words:
                # The place of each constant in the group gives it its value.
                for position, each in enumerate(term.children):
                    each.text = str(position)
        elif kind == "function_declaration" and term["name"].text.startswith("Example"):
            found = OUTPUT.search(source, term.start, term.end)
            term.text = " ".join(found[0].decode(errors="replace").split()) if found else ""
        elif kind == "keyed_element" and term["key"].kind == "name":
            term["key"].kind = "property"
        elif kind == "method_declaration":
            term["parameters"].children += [
                Term("name", each.text) for each in term["receiver"].walk() if each.role == "name"
            ]
        return term

    def test_name(self, term: Term) -> str:
        if term.kind == "function":
            name = term["name"].text
            return name if TEST.fullmatch(name) and name != "TestMain" else ""
        if term.kind == "call" and term.path[1:] == ("Run",) and len(term.arguments) == 2:
            title = term.arguments[0]
            return title.text.strip('"`') or ".".join(title.path) or "Run"
        return ""

    def imports(self, term: Term) -> Iterator[Import]:
        module = term["path"].text.strip('"`')
        alias = term["name"]
        if alias.kind == "dot":
            yield Import("*", module)
        elif alias.kind == "blank_identifier":
            yield Import("embed" if module == "embed" else "", module)
        else:
            last = re.sub(r"[/.]v\d+$", "", module).rpartition("/")[2]
            yield Import(alias.text or last.removeprefix("go-"), module)

    def reach(self, member: Term, old: Term) -> str:
        name = member["name"].text
        if member["receiver"]:
            return self._reach_of_method(name, member, old)
        if member.kind == "function" and name in ("init", "TestMain"):
            return f"`{name}` runs for all of the package's tests"
        if hidden := PREDECLARED.intersection(names.declared_by(member, self)):
            return f"it redefines `{min(hidden)}` for the whole package"
        return ""

    def _reach_of_method(self, name: str, method: Term, old: Term) -> str:
        receiver = method["receiver"].children[0]["type"] if method["receiver"].children else NOTHING
        owner = receiver.path[0]

        def declares_owner(file: Term) -> bool:
            return any(
                each.role == "name" and each.up.kind in self.DEFINITIONS for each in file.mentions.get(owner, [])
            )

        if declares_owner(method.up) and not declares_owner(old):
            return ""
        is_foreign = not declares_owner(old) and name[:1].isupper() and not TEST.fullmatch(name)
        if is_foreign or SUITE_HOOK.fullmatch(name) or IMPLICIT_METHOD.fullmatch(name):
            return f"the method `{name}` changes how `{owner}` behaves in other tests"
        return ""
