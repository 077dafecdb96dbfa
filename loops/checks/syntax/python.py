"""Python, with pytest and unittest."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import NOTHING, Term, unquoted

if TYPE_CHECKING:
    from tree_sitter import Node

STRING = re.compile(r"""(\w*)('''|\"\"\"|'|")(.*)\2""", re.DOTALL)
# Names that pytest or unittest looks up by itself in a module or a class.
HOOK = re.compile(
    r"pytestmark|pytest_\w+|collect_ignore\w*|load_tests|__(?!all__|doc__)\w+__|(async)?(set_?up|tear_?down)_?"
    r"(module|class|method|function|testdata)?",
    re.IGNORECASE,
)
TEST_CASE_MEMBER = re.compile(
    r"run|debug|id|fail\w*|skipTest|subTest|doCleanups|addCleanup|defaultTestResult|_call\w+|_outcome|_baseAssertEqual"
    r"|assert(Not)?(Equal|True|False|Is|In|Raises|Warns|Almost|Greater|Less|Regex|Count|Logs|Dict|List|Set|Tuple|Sequence"
    r"|MultiLine)(Equal|Not|None|NotNone|Instance|Regex)?"
)
# Fixtures that pytest or a plugin uses without any test asking for them.
IMPLICIT_FIXTURE = re.compile(
    r"request|pytestconfig|monkeypatch|tmp_?(path|dir)(_factory)?|cap(sys|fd|log)\w*|recwarn|doctest_namespace"
    r"|event_loop\w*|anyio_backend|_?django_\w+"
)


class Python(Dialect):
    KINDS = {
        "identifier": "name",
        "attribute": "member",
        "subscript": "index",
        "function_definition": "function",
        "lambda": "function",
        "class_definition": "class",
        "assignment": "declare",
        "named_expression": "declare",
        "as_pattern": "declare",
        "augmented_assignment": "assign",
        "delete_statement": "assign",
        "for_statement": "loop",
        "while_statement": "loop",
        "if_statement": "if",
        "try_statement": "try",
        "pattern_list": "tuple_pattern",
        **dict.fromkeys(("list", "tuple", "set", "dictionary", "expression_list"), "list"),
        **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), "exit"),
        **dict.fromkeys(("import_statement", "import_from_statement", "future_import_statement"), "import"),
    }
    ROLES = {
        "attribute.attribute": "property",
        "subscript.value": "object",
        "class_definition.superclasses": "bases",
        "named_expression.name": "left",
        "named_expression.value": "right",
        "as_pattern.alias": "left",
        "default_parameter.value": "default",
        "typed_default_parameter.value": "default",
    }
    IGNORED = frozenset({"pass_statement", "line_continuation"})
    DIRECTIVE = re.compile(r"^#.*?coding[:=][ \t]*(?!utf-?8\b|UTF-?8\b)[-\w.]+")
    DEFINITIONS = frozenset({"type_alias_statement"})
    CASE_DECORATORS = frozenset({"example"})
    PATCHES = {"start": "stop stopall", "__enter__": "__exit__", "setattr": "", "setitem": "", "exec": "", "reload": ""}
    STOPPERS = re.compile(r"os\._exit|(pytest|sys)\.exit|exit")
    HOISTS = WILDCARDS_REBIND = True

    def keeps(self, punctuation: str, parent: str) -> bool:
        return punctuation == "," and parent == "subscript"

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        kind = node.type
        if kind in ("string", "concatenated_string"):
            return _string(term, node)
        if kind in ("attribute", "keyword_argument"):
            (term["property"] or term["name"]).kind = "property"
        elif kind == "decorated_definition":
            definition = term.children[-1]
            definition.children[:0] = term.children[:-1]
            definition.start = term.start
            return definition
        elif kind == "decorator":
            term.children = term.children[1:]
        elif term.kind == "list":
            term.text = "tuple" if kind == "expression_list" else kind
        elif kind in ("function_definition", "typed_parameter", "typed_default_parameter"):
            return _without_annotations(term)
        return term

    def _children(self, node: Node, source: bytes) -> list[Term]:
        children = super()._children(node, source)
        if node.type not in ("module", "block"):
            return children
        return [each for each in children if not self._is_prose(each)]

    def _is_prose(self, statement: Term) -> bool:
        is_doctest = self.project.runs_doctests and ">>>" in statement.text
        return statement.kind == "string" and not is_doctest and not statement.children

    def test_name(self, term: Term) -> str:
        if term.kind != "function" or not term["name"].text.startswith("test") or _fixture(term):
            return ""
        return term["name"].text

    def imports(self, term: Term) -> Iterator[Import]:
        module = _dotted(term["module_name"])
        if any(each.kind == "wildcard_import" for each in term.children):
            yield Import("*", module)
        for each in (child for child in term.children if child.role == "name"):
            item = _dotted(each["name"] or each)
            if module or each["alias"]:
                yield Import(each["alias"].text or item, module, item)
            else:
                # `import a.b` and `import a.c` both bind the same `a`.
                yield Import(item.partition(".")[0], "", item.partition(".")[0])

    def acts_by_import(self, added: Import, old: Term, new: Term) -> bool:
        if added.name == "*" or HOOK.fullmatch(added.name.strip("_")):
            return True
        # A name that comes from other test code and is never used is probably a fixture.
        is_unused = all(
            any(each.kind == "import" for each in use.ancestors()) for use in new.mentions.get(added.name, [])
        )
        is_from_tests = re.search(r"^\.|(?<![a-z])(conf)?tests?(?![a-z])|fixture", added.module or added.item)
        return bool(is_unused and is_from_tests and added.name.islower()) or (
            is_unused and self._overrides(added.name, old)
        )

    def runs_cases(self, term: Term) -> bool:
        argument = term.up if term.up.kind == "keyword_argument" else term
        call, keyword = argument.up.up, argument["name"].text if argument is not term else ""
        if call.kind != "call" or argument.up.role != "arguments":
            return False
        if call.path[-1] == "parametrize":
            return keyword in ("argvalues", "ids") or (not keyword and call.arguments[1:2] == [term])
        if call.path[-1] == "fixture":
            return keyword in ("params", "ids")
        return call.path[0] == "parameterized" and call.arguments[0] is term

    def reach(self, member: Term, old: Term) -> str:
        name = member["name"].text or member["left"].text
        is_collected = re.fullmatch(r"test_.*|.*_test\.py|tests?\.py", posixpath.basename(self.path))
        is_alone = is_collected and not old
        if name == "pytest_plugins" or (not is_alone and HOOK.fullmatch(name) and (old or not name.startswith("__"))):
            return f"`{name}` acts on other tests"
        if old.up.kind == "class" and old.up["bases"] and TEST_CASE_MEMBER.fullmatch(name):
            return f"`{name}` overrides a method that runs the old tests"
        if member.kind in ("if", "try", "with_statement") and not old:
            blocks = (each for each in member.walk(lambda each: each.kind == "block") if each.kind == "block")
            return next(filter(None, (self.reach(each, old) for block in blocks for each in block.children)), "")
        fixture = next((each for each in (_fixture(member), member["right"]) if "fixture" in each.path), NOTHING)
        return self._reach_of_fixture(name, fixture, old, is_alone=bool(is_alone)) if fixture else ""

    def _reach_of_fixture(self, name: str, fixture: Term, old: Term, *, is_alone: bool) -> str:
        options = {each["name"].text: each["value"] for each in fixture.walk() if each.kind == "keyword_argument"}
        name = options.get("name", NOTHING).text.partition("'")[2] or name
        is_automatic = "autouse" in options and options["autouse"].kind != "false"
        if is_automatic or any(each.kind == "dictionary_splat" for each in fixture.walk()):
            outlasts_file = options.get("scope", NOTHING).text in ("'session", "'package")
            return f"the fixture `{name}` runs for other tests too" if outlasts_file or not is_alone else ""
        is_asked_for = f"'{name}" in old.leaves or any(
            each.up.role == "parameters" for each in old.mentions.get(name, [])
        )
        if not is_alone and (is_asked_for or self._overrides(name, old)):
            return f"the fixture `{name}` overrides one that old tests use"
        return ""

    def _overrides(self, name: str, old: Term) -> bool:
        """Whether a fixture of this name, added to this block, would be handed to old tests or to their fixtures."""
        folder = f"{posixpath.dirname(self.path)}/".lstrip("/")
        is_conftest = posixpath.basename(self.path) == "conftest.py"
        return bool(IMPLICIT_FIXTURE.fullmatch(name)) or any(
            (is_conftest and path.startswith(folder))
            or (path == self.path and old.up.kind != "class")
            or (posixpath.basename(path) == "conftest.py" and folder.startswith(path.removesuffix("conftest.py")))
            for path in self.project.fixture_users.get(name, [])
        )


def _fixture(function: Term) -> Term:
    return next((each for each in function.decorators if each.path[-1].endswith("fixture")), NOTHING)


def _dotted(term: Term) -> str:
    return "".join(each.text for each in term.walk())


def _string(term: Term, node: Node) -> Term:
    """Returns a string whose text is its prefix, one quote and its content. Adjacent strings are joined."""
    if term.kind == "concatenated_string":
        parts = [each.text.partition("'") for each in term.children]
        if len({prefix for prefix, _, _ in parts}) > 1:
            return term
        text = f"{parts[0][0]}'{''.join(content for _, _, content in parts)}"
        return Term(
            "string", text, [name for each in term.children for name in each.children], start=term.start, end=term.end
        )
    if found := STRING.fullmatch(term.text):
        prefix = found[1].lower().replace("u", "")
        term.text = f"{prefix}'{found[3] if 'r' in prefix else unquoted(found[3])}"
        if "f" in prefix:
            inside = " ".join(
                (each.text or b"").decode(errors="replace") for each in node.children if each.type == "interpolation"
            )
            term.children = [Term("name", name) for name in re.findall(r"(?<![.\w])[^\W\d]\w*", inside)]
    return term


def _without_annotations(term: Term) -> Term:
    """Drops the types from a signature, since they do not change what a test does."""
    is_function = term.kind == "function"
    term.children = [
        each
        for each in term.children
        if each.role not in ("type", "return_type") and each.text != ("->" if is_function else ":")
    ]
    if term.kind == "typed_default_parameter":
        term.kind = "default_parameter"
    return term.children[0] if term.kind == "typed_parameter" else term
