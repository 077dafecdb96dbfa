"""Parses source files with tree-sitter, within limits on size, time and nesting.

The parser and each grammar are imported on first use, so a process that parses nothing does not load them.
"""

from __future__ import annotations

import importlib
import posixpath
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language as Grammar
    from tree_sitter import Node

Language = Literal["python", "javascript", "typescript", "tsx", "go", "rust", "java"]

MAX_BYTES = 1024 * 1024
MAX_SECONDS = 5.0
MAX_DEPTH = 200
CHUNK_BYTES = 1024

LANGUAGES: dict[str, Language] = {
    ".py": "python",
    ".js": "javascript",
    ".cjs": "javascript",
    ".mjs": "javascript",
    ".jsx": "javascript",
    ".ts": "typescript",
    ".cts": "typescript",
    ".mts": "typescript",
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
}


def language_of(path: str) -> Language | None:
    """Returns the language of the file at this path, or None if there is no grammar for it."""
    return LANGUAGES.get(posixpath.splitext(path)[1].lower())


def parse(language: Language, source: bytes, *, allow_errors: bool = False) -> Node | None:
    """Returns the root of the source's tree, or None if the source is too large, too deep or too slow to parse.

    A source with a syntax error gives None too, unless `allow_errors` is true.
    """
    from tree_sitter import Parser

    if len(source) > MAX_BYTES:
        return None
    deadline = time.thread_time() + MAX_SECONDS

    def read(offset: int, _point: object) -> bytes:
        # Recovery from errors can take quadratic time. An empty chunk ends the parse.
        return source[offset : offset + CHUNK_BYTES] if time.thread_time() < deadline else b""

    parser = Parser(_grammar(language))
    draft = parser.parse(read)
    if time.thread_time() >= deadline or (draft.root_node.has_error and not allow_errors):
        return None
    # The nodes of a tree that was read in chunks would call `read` again for their text.
    root = parser.parse(source, draft).root_node
    return None if _is_too_deep(root) else root


def walk(root: Node, enter: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Yields the node and all below it in source order, without recursion.

    A node below the root for which `enter` returns false is yielded, but its children are not.
    """
    yield root
    stack = root.children[::-1]
    while stack:
        node = stack.pop()
        yield node
        if node.child_count and (enter is None or enter(node)):
            stack += node.children[::-1]


def text_of(node: Node | None) -> str:
    """Returns the node's source text, or "" for None."""
    return (node.text or b"").decode(errors="replace") if node else ""


def lines_of(node: Node) -> tuple[int, int]:
    """Returns the node's first and last line, counted from 1."""
    return node.start_point[0] + 1, node.end_point[0] + 1


def _is_too_deep(root: Node) -> bool:
    level = [root]
    for depth in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if child.descendant_count >= MAX_DEPTH - depth]
    return bool(level)


@cache
def _grammar(language: Language) -> Grammar:
    import tree_sitter

    if language in ("typescript", "tsx"):
        load = getattr(importlib.import_module("tree_sitter_typescript"), f"language_{language}")
    else:
        load = importlib.import_module(f"tree_sitter_{language}").language
    return tree_sitter.Language(load())
