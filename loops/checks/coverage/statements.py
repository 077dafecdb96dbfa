"""Uses a file's syntax tree to say which of its changed lines count, and by which line of the report.

Tools differ. Some list only the first line of a long statement, and some list comments too.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from loops.checks.syntax import parsing

if TYPE_CHECKING:
    from tree_sitter import Node

# The nodes that are a whole statement, and those that are a branch of one.
BOUNDARY = re.compile(r".*(?:_statement|_declaration|_definition|_case|_default)")
BRANCHES = {"else_clause", "elif_clause", "except_clause", "catch_clause", "finally_clause", "case_clause"}
# The languages whose tools may list only the first line of a statement.
BY_FIRST_LINE = ("python", "javascript", "typescript", "tsx")
RUST_TEST = re.compile(r"#\[(?:cfg\(test\)|(?:\w+::)?test)[](]")


def judge_lines(
    path: str, source: bytes, changed: Iterable[int], reported: Mapping[int, bool], deadline: float
) -> Iterator[tuple[int, bool]]:
    """Yields each changed line that counts, and whether it ran.

    After the deadline, which is a `time.thread_time`, the report is taken as it is, as it is for other languages.
    """
    language, lines = parsing.language_of(path), source.split(b"\n")
    root = parsing.parse(language, source) if language and time.thread_time() < deadline else None
    tests = _rust_test_lines(root) if root and language == "rust" else set()
    for number in changed:
        text = lines[number - 1]
        if not text.strip() or number in tests:
            continue
        deciding: int | None = number
        if root and time.thread_time() < deadline:
            first, last = len(text) - len(text.lstrip()), len(text.rstrip())
            if _is_comment(root.descendant_for_point_range((number - 1, first), (number - 1, last))):
                continue
            if number not in reported and language in BY_FIRST_LINE:
                node = root.descendant_for_point_range((number - 1, first), (number - 1, first + 1))
                deciding = _first_line(node, reported)
        if deciding is not None and deciding in reported:
            yield number, reported[deciding]


def _is_comment(node: Node | None) -> bool:
    return bool(node and node.type.endswith("comment"))


def _first_line(node: Node | None, reported: Mapping[int, bool]) -> int | None:
    """Returns the nearest reported line on which a part of the node's own statement starts, or None."""
    while node and not node.type.endswith(("block", "_body")) and node.parent:
        if (line := node.start_point[0] + 1) in reported:
            return line
        if node.type in BRANCHES or BOUNDARY.fullmatch(node.type):
            break
        node = node.parent
    return None


def _rust_test_lines(root: Node) -> set[int]:
    """Returns the lines of the test modules and tests at the top of a Rust file."""
    lines: set[int] = set()
    is_test = False
    for node in root.children:
        if node.type == "attribute_item":
            is_test = is_test or bool(RUST_TEST.match(parsing.text_of(node)))
        elif not _is_comment(node):
            if is_test:
                first, last = parsing.lines_of(node)
                lines.update(range(first, last + 1))
            is_test = False
    return lines
