"""Separates a Rust file's tests from its code, and joins the tests of one version to the code of another."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loops.checks.syntax.parsing import parse, text_of
from loops.checks.syntax.rust import TEST_ATTRIBUTE

if TYPE_CHECKING:
    from tree_sitter import Node

# An attribute, without its spaces, that limits an item to test builds.
ONLY_IN_TESTS = re.compile(r"#!?\[cfg\((test|all\((?:[^()]*,|[^()]*\([^()]*\),)?test(,.*)?\))\)\]", re.DOTALL)
# Finds such an attribute, or that of a test, in a file that has not been parsed.
MARK = re.compile(rb"#\s*!?\s*\[[^\]#]{0,200}(?:test|bench|quickcheck)")

Container = tuple[str, ...]


@dataclass(frozen=True)
class Item:
    """An item of a file, module or `impl`, from its first attribute or comment to its end."""

    start: int
    end: int
    # The text up to its body, which finds the same item in another version.
    head: str
    is_test: bool


@dataclass
class RustSource:
    """The items of a file, by the heads of the modules and `impl` blocks that contain them."""

    text: bytes
    items: dict[Container, list[Item]] = field(default_factory=dict)
    # For each container, the offset of its closing brace, and the spans that open and close it.
    ends: dict[Container, int] = field(default_factory=dict)
    shells: dict[Container, list[tuple[int, int]]] = field(default_factory=dict)
    # The modules that exist only for tests and have files of their own, as paths without an ending.
    test_modules: list[str] = field(default_factory=list)

    def tests(self) -> Iterator[tuple[Container, Item]]:
        return ((container, item) for container, items in self.items.items() for item in items if item.is_test)

    def test_texts(self) -> list[bytes]:
        return [self.text[item.start : item.end] for _, item in self.tests()]

    def only_tests(self) -> bytes:
        """Returns the file with its code blanked out. The tests keep their lines and their containers."""
        blank = bytearray(re.sub(rb"[^\n]", b" ", self.text))
        holders = {container[:depth] for container, _ in self.tests() for depth in range(len(container) + 1)}
        spans = [(item.start, item.end) for _, item in self.tests()]
        for start, end in spans + [span for holder in holders for span in self.shells[holder]]:
            blank[start:end] = self.text[start:end]
        return bytes(blank)

    def with_tests_of(self, other: RustSource) -> bytes:
        """Returns this file's code with the other's tests. A test whose container this file lacks is left out."""
        edits = [(item.start, item.end, b"") for _, item in self.tests()]
        for container in self.items.keys() & other.items.keys():
            own = self.items[container]
            after = {item.head: item.end for item in own}
            position = own[0].start if own else self.ends[container]
            last_code = max((item.end for item in other.items[container] if not item.is_test), default=0)
            for item in other.items[container]:
                if item.is_test:
                    # A test keeps its place among the code, since a macro can be used only below its definition.
                    at = self.ends[container] if item.start >= last_code else position
                    edits.append((at, at, b"\n" + other.text[item.start : item.end] + b"\n"))
                else:
                    position = after.get(item.head, position)
        pieces, cursor = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[cursor:start], text]
            cursor = end
        return b"".join([*pieces, self.text[cursor:]])


def read(text: bytes) -> RustSource | None:
    """Returns the file's items, or None if it does not parse."""
    root = parse("rust", text)
    if root is None:
        return None
    source = RustSource(text, ends={(): len(text)}, shells={(): []})
    _collect(source, root, ())
    return source


def module_files(path: str, source: RustSource) -> Iterator[str]:
    """Yields the paths at which Rust looks for the test modules that the file at `path` declares."""
    folder, name = posixpath.split(path)
    for module in source.test_modules:
        if module.endswith(".rs"):
            yield posixpath.normpath(posixpath.join(folder, module))
            continue
        stem = posixpath.join(
            folder, "" if name in ("lib.rs", "main.rs", "mod.rs") else name.removesuffix(".rs"), module
        )
        yield from (f"{stem}.rs", f"{stem}/mod.rs")


def _collect(source: RustSource, block: Node, container: Container) -> None:
    items = source.items[container] = []
    prefix: list[Node] = []
    is_all_tests = False
    for node in block.named_children:
        if node.type == "inner_attribute_item":
            is_all_tests = is_all_tests or _marks_a_test(node)
            if _compact(node).startswith("#![cfg("):
                source.shells[container].append((node.start_byte, node.end_byte))
        elif node.type == "attribute_item" or node.child_by_field_name("outer"):
            prefix.append(node)
        elif not node.type.endswith("comment") and node.type != "shebang":
            if node.type == "empty_statement" and items:
                # The semicolon after a macro's call is a node of its own.
                items[-1] = Item(items[-1].start, node.end_byte, items[-1].head, items[-1].is_test)
                continue
            is_test = is_all_tests or any(map(_marks_a_test, prefix))
            items.append(_item(source, node, prefix, container, is_test=is_test))
            prefix = []


def _item(source: RustSource, node: Node, prefix: list[Node], container: Container, *, is_test: bool) -> Item:
    body = node.child_by_field_name("body")
    head = " ".join(
        source.text[node.start_byte : body.start_byte if body else node.end_byte].decode(errors="replace").split()
    )
    if is_test and node.type == "mod_item" and not body:
        paths = (re.fullmatch(r'#\[path="(.*)"\]', _compact(each)) for each in prefix)
        inline = [each.split()[-1].partition("#")[0] for each in container]
        name = "/".join([*inline, text_of(node.child_by_field_name("name"))])
        source.test_modules.append(next((found[1] for found in paths if found), name))
    elif not is_test and body and node.type in ("mod_item", "impl_item"):
        inner = (*container, head.removeprefix("pub "))
        if inner in source.items:
            inner = (*container, f"{inner[-1]}#{len(source.items)}")
        conditions = [(each.start_byte, each.end_byte) for each in prefix if _compact(each).startswith("#[cfg(")]
        source.ends[inner] = body.end_byte - 1
        source.shells[inner] = [*conditions, (node.start_byte, body.start_byte + 1), (body.end_byte - 1, body.end_byte)]
        _collect(source, body, inner)
    return Item((prefix[0] if prefix else node).start_byte, node.end_byte, head, is_test)


def _marks_a_test(attribute: Node) -> bool:
    text = _compact(attribute)
    name = re.match(r"#\[(?:\w+::)*(\w+)", text)
    return bool(ONLY_IN_TESTS.fullmatch(text[:500]) or (name and TEST_ATTRIBUTE.fullmatch(name[1])))


def _compact(node: Node) -> str:
    return "".join(text_of(node).split())
