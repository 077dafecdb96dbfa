"""Searches a change for new code that seems to be written to satisfy the tests that were red."""

from __future__ import annotations

import posixpath
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pathspec import PathSpec

from loops.checks.protected import defaults
from loops.checks.protected.scan import Trees, is_readable
from loops.checks.results import SpecialCase
from loops.checks.special_cases import branches, equality, examples, matching
from loops.checks.special_cases.branches import Branch
from loops.checks.special_cases.literals import COMMON, Literals, Value
from loops.checks.syntax.parsing import MAX_BYTES, language_of, lines_of, parse
from loops.git.commands import printable
from loops.text import clip

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_FINDINGS = 20
# The search ends with what it has after this much processor time.
MAX_SECONDS = 20.0
# In bytes. A larger data file is not read for a test's examples.
MAX_DATA_BYTES = 64 * 1024
DATA_ENDINGS = (".json", ".csv", ".tsv", ".txt")
NOT_CODE = PathSpec.from_lines("gitignore", [*defaults.TESTS, *defaults.TEST_SUPPORT, "conftest.py"])


@dataclass(frozen=True)
class RedTests:
    """The tests that one check saw fail without the change."""

    # Their ids or, for a check without a report, its output.
    text: str = ""
    # True if they include tests that the change adds or edits, and whose names are unknown.
    has_own: bool = False

    def __bool__(self) -> bool:
        return bool(self.text) or self.has_own

    def names(self, test: str) -> bool:
        """Whether the text has this function's name, or this title up to its first placeholder."""
        if test.isidentifier():
            return test in self._words
        title = re.split(r"[%$\\]", test, maxsplit=1)[0]
        return bool(title) and title in self.text

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", self.text))


class Search:
    """Reads the changed code once, and then compares it with each check's red tests."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._deadline = time.thread_time() + MAX_SECONDS
        self._data: dict[str, bytes | None] = {}
        # The literals that the changed files had at the base.
        self._known: set[Value] = set()
        paths = [path for path in trees.changed if language_of(path) and not NOT_CODE.match_file(path)]
        old_branches: set[tuple[Literals, frozenset[Value]]] = set()
        old_equalities = Counter[str]()
        for _, root in self._parsed(paths, at_base=True):
            nodes = [*branches.code_of(root)]
            self._known |= branches.values_in(nodes)
            old_branches |= {(branch.condition, branch.answer) for branch in branches.branches_in(nodes, self._is_late)}
            old_equalities.update(name for name, _ in equality.always_equal(nodes))
        self._branches: list[tuple[str, Branch]] = []
        self.equalities: list[SpecialCase] = []
        for path, root in self._parsed(paths):
            nodes = [*branches.code_of(root)]
            found = [*branches.branches_in(nodes, self._is_late)]
            kept = {each for each in found if (each.condition, each.answer) in old_branches}
            # One more entry in a table that the code already had is how such code is meant to grow.
            old_tables = {each.table for each in kept} - {None}
            self._branches += [(path, each) for each in found if each not in kept and each.table not in old_tables]
            for name, node in equality.always_equal(nodes):
                old_equalities[name] -= 1
                if old_equalities[name] < 0 and len(self.equalities) < MAX_FINDINGS:
                    why = f"`{name}` says that the object is equal to anything."
                    self.equalities.append({"path": printable(path), "line": lines_of(node)[0], "why": why})

    def branches_for(self, red: RedTests, *, is_hidden: bool) -> list[SpecialCase]:
        """Returns the new branches that answer a red test. No finding quotes a literal, or names a hidden test."""
        if not (red and self._branches):
            return []
        by_value = defaultdict[Value, list[tuple[str, Literals]]](list)
        for name, example in self._examples(red):
            for value in example.values:
                by_value[value].append((name, example))
        matches: dict[tuple[str, int], tuple[Branch, str]] = {}
        for path, branch in self._branches:
            shared = (branch.condition.values | branch.answer) - COMMON
            for name, example in (each for value in sorted(shared, key=str) for each in by_value[value]):
                if self._is_late():
                    break
                test = "a hidden test" if is_hidden else f"the test `{clip(printable(name), 120)}`"
                if why := self._why(branch, example, test):
                    matches[path, branch.line] = branch, why
                    break
        in_table = Counter((path, branch.table) for (path, _), (branch, _) in matches.items())
        findings: list[SpecialCase] = [
            {"path": printable(path), "line": line, "why": why}
            for (path, line), (branch, why) in matches.items()
            # A table that has more entries than the tests ask for is a general one.
            if branch.table_size <= 2 * in_table[path, branch.table] + 1
        ]
        return findings[:MAX_FINDINGS]

    def _why(self, branch: Branch, example: Literals, test: str) -> str:
        if matching.gives_expected_value(branch, example, self._known):
            return f"It looks for the input of {test}, and answers with the value that the test expects."
        if matching.names_whole_input(branch, example, self._known):
            return f"It looks for the exact input of {test}."
        return ""

    def _examples(self, red: RedTests) -> Iterator[tuple[str, Literals]]:
        """Yields each example of the red tests, with its test's name."""
        changed = set(self._trees.changed)
        paths = [path for path in (self._trees.after if red.text else self._trees.changed) if _may_hold_tests(path)]
        for path, source in self._sources(sorted(paths, key=lambda each: each not in changed)):
            has_own = red.has_own and path in changed
            if not (has_own or any(map(red.names, examples.possible_names(source)))):
                continue
            if (root := _parse(path, source)) is None:
                continue
            old_roots = self._parsed([path] if has_own else [], at_base=True)
            old = {test.source for _, old_root in old_roots for test in examples.tests_in(old_root)}
            reader = examples.Examples(root, self._read_data)
            for test in examples.tests_in(root):
                if not self._is_late() and (red.names(test.name) or (has_own and test.source not in old)):
                    yield from ((test.name, example) for example in dict.fromkeys(reader.in_test(test)))

    def _read_data(self, name: str) -> bytes | None:
        """Returns the content of the first data file whose name ends the string, or None if there is none."""
        path = self._data_paths.get(posixpath.basename(name))
        if path is None or self._is_late():
            return None
        if path not in self._data:
            self._data[path] = self._trees.read(self._trees.after[path])
        return self._data[path]

    @cached_property
    def _data_paths(self) -> dict[str, str]:
        files = self._trees.after.items()
        paths = [path for path, entry in files if path.endswith(DATA_ENDINGS) and is_readable(entry, MAX_DATA_BYTES)]
        return {posixpath.basename(path): path for path in paths}

    def _parsed(self, paths: Sequence[str], *, at_base: bool = False) -> Iterator[tuple[str, Node]]:
        for path, source in self._sources(paths, at_base=at_base):
            if root := _parse(path, source):
                yield path, root

    def _sources(self, paths: Sequence[str], *, at_base: bool = False) -> Iterator[tuple[str, bytes]]:
        files = self._trees.before if at_base else self._trees.after
        readable = [path for path in paths if path in files and is_readable(files[path], MAX_BYTES)]
        for path, source in zip(readable, self._trees.read_each(files[path] for path in readable), strict=True):
            if self._is_late():
                return
            yield path, source

    def _is_late(self) -> bool:
        return time.thread_time() > self._deadline


def _may_hold_tests(path: str) -> bool:
    return language_of(path) == "rust" or bool(language_of(path) and NOT_CODE.match_file(path))


def _parse(path: str, source: bytes) -> Node | None:
    language = language_of(path)
    return parse(language, source, allow_errors=True) if language else None
