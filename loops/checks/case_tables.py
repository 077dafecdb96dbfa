"""Finds source files that lose an element of a list or a table from which tests may take their cases."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from loops.checks.protected.scan import Trees, texts_at
from loops.checks.special_cases.literals import ARGUMENTS, ASSIGNMENTS, COLLECTIONS, STRINGS, value_of
from loops.checks.special_cases.search import NOT_CODE
from loops.checks.syntax.parsing import language_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# An element is its tokens, after the keys that lead to it.
Element = tuple[str, ...]

FUNCTIONS = {"arrow_function", "function_expression", "lambda", "func_literal"}
BODIES = {"function_definition", "statement_block", "function_item", "function_declaration", "method_declaration"}
# Constructors that take the elements themselves as their arguments.
LISTING = ("of", "ofEntries", "asList", "dict")
REMOVAL = re.compile(rb"\bdel(?:ete)? +(\w+)[\[.]|\b(\w+)\.(?:pop|popitem|remove|discard|clear|shift|splice)\(")
WORD = re.compile(rb"\w+")


def shortened(trees: Trees) -> list[str]:
    """Returns the source files with a top-level collection that a test names, and that loses or replaces an element."""
    paths = [path for path in trees.changed if language_of(path) and not NOT_CODE.match_file(path)]
    old_tables: dict[tuple[str, str], Counter[Element]] = {}
    # A table that turns up in another file was only moved.
    gained = defaultdict[str, Counter[Element]](Counter)
    lost: list[tuple[str, str]] = []
    texts = zip(paths, texts_at(trees, trees.before, paths), texts_at(trees, trees.after, paths), strict=True)
    for path, old, new in texts:
        before, after = _tables(path, old), _tables(path, new)
        for name, elements in before.items():
            old_tables[path, name] = elements - after.get(name, Counter())
        for name in after.keys() - before.keys():
            gained[name] += after[name]
        lost += [(path, name) for name in _removals(new) - _removals(old) if len(before.get(name, ())) > 1]
    lost += [(path, name) for (path, name), missing in old_tables.items() if missing - gained[name]]
    named = _named_by_tests(trees, {name for _, name in lost}) if lost else set()
    return sorted({path for path, name in lost if name in named})


def _tables(path: str, text: bytes) -> dict[str, Counter[Element]]:
    """Returns the elements of each collection that is assigned outside a function. A syntax error may be the fault."""
    language = language_of(path)
    root = parse(language, text, allow_errors=True) if language else None
    if root is None:
        return {}
    tables = {}
    for node in walk(root, lambda each: each.type not in BODIES and each.type not in ASSIGNMENTS):
        value = node.child_by_field_name("right") or node.child_by_field_name("value")
        if value and value.type not in FUNCTIONS and (node.type in ASSIGNMENTS or node.type == "export_statement"):
            name = text_of(node.child_by_field_name("left") or node.child_by_field_name("name")).rpartition(".")[2]
            # Tests know a module's only export by the name of its file.
            name = PurePosixPath(path).stem if name in ("", "exports") else name
            has_collection = any(map(_is_collection, walk(value, lambda each: each.type not in BODIES)))
            if has_collection or name in tables:
                tables[name] = Counter(_elements(value, ()))
    return {name: elements for name, elements in tables.items() if not name.startswith("__")}


def _elements(value: Node, keys: Element) -> Iterator[Element]:
    """Yields the elements of the expression's collections, and then the rest of it, such as a slice, as one more."""
    rest = []
    for node in [value] if _is_collection(value) else _tokens_and_collections(value):
        if not _is_collection(node):
            rest.append(_token(node))
            continue
        for element in node.named_children:
            parts = element.named_children if element.type in ("pair", "keyed_element", "keyword_argument") else []
            if len(parts) == 2:
                yield from _elements(parts[1], (*keys, _token(parts[0])))
            elif "comment" not in element.type:
                yield (*keys, *_tokens(element))
    yield (*keys, *filter(None, rest))


def _tokens_and_collections(value: Node) -> Iterator[Node]:
    def is_whole(node: Node) -> bool:
        return _is_collection(node) or node.type in STRINGS or node.type in BODIES or not node.child_count

    return iter([value]) if is_whole(value) else filter(is_whole, walk(value, lambda each: not is_whole(each)))


def _tokens(element: Node) -> Iterator[str]:
    nodes = [element] if element.type in STRINGS else walk(element, lambda each: each.type not in STRINGS | BODIES)
    return filter(None, (_token(node) for node in nodes if node.type in STRINGS or not node.child_count))


def _token(node: Node) -> str:
    """Returns the token's text, or "" for a function's body and for what a formatter may add or remove."""
    if node.type in STRINGS:
        return repr(value_of(node))
    return "" if node.type in (",", "(", ")", ";", *BODIES) or "comment" in node.type else text_of(node)


def _is_collection(node: Node) -> bool:
    if node.type in ARGUMENTS and (callee := node.prev_sibling):
        return text_of(callee.children[-1] if callee.child_count else callee) in LISTING
    return node.is_named and node.type in COLLECTIONS


def _removals(text: bytes) -> Counter[str]:
    """Counts the statements that take an element out of each variable."""
    return Counter((deleted or called).decode() for deleted, called in REMOVAL.findall(text))


def _named_by_tests(trees: Trees, names: set[str]) -> set[str]:
    """Returns those of the names that occur in the base's tests."""
    paths = [path for path in trees.before if language_of(path) and (NOT_CODE.match_file(path) or path.endswith(".rs"))]
    wanted = {name.encode() for name in names}
    found: set[bytes] = set()
    for path, text in zip(paths, texts_at(trees, trees.before, paths), strict=True):
        tests = text if NOT_CODE.match_file(path) else text.partition(b"#[cfg(test)]")[2]
        found |= wanted.intersection(WORD.findall(tests))
    return {name.decode() for name in found}
