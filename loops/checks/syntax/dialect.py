"""What the rules need to know about a language and its test runners, and how a file is read into terms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from loops.checks.syntax.parsing import Language, parse, walk
from loops.checks.syntax.project import Project
from loops.checks.syntax.terms import NOTHING, Term

if TYPE_CHECKING:
    from tree_sitter import Node

PUNCTUATION = frozenset("()[]{},;")
# Line breaks that end a comment for a compiler but not for its grammar. Java also decodes escapes inside comments.
HIDDEN_BREAK = re.compile(rb"\r(?!\n|\Z)|\xe2\x80[\xa8\xa9]|\\u+00(0[aAdD]|2[aAfF])")
NEVER = re.compile("(?!)")


class Import(NamedTuple):
    """One imported name. `name` is `*` for a wildcard, and "" for an import that is there only for its effects."""

    name: str
    module: str
    item: str = ""


@dataclass(frozen=True)
class Dialect:
    """The rules of one language, for one file. A subclass overrides what applies to its language."""

    language: Language
    path: str
    project: Project

    # The shared kind for each kind of the grammar that has one.
    KINDS = dict[str, str]()
    # The shared role for each `kind.field` of the grammar that has one.
    ROLES = dict[str, str]()
    # Kinds whose only child stands for them, and kinds whose children belong to their parent.
    WRAPPERS = frozenset({"parenthesized_expression", "expression_statement"})
    FLATTENED = frozenset[str]()
    # Kinds that mean nothing to a test.
    IGNORED = frozenset({"empty_statement"})
    # Comments that a tool acts on. Each becomes a decorator of what follows it.
    DIRECTIVE = NEVER
    # The kinds that only define something, apart from functions, classes and variables.
    DEFINITIONS = frozenset[str]()
    # Decorators that give a test one more case.
    CASE_DECORATORS = frozenset[str]()
    # Calls that change something for the whole process, each with the words that show it being undone.
    PATCHES = dict[str, str]()
    # Calls that end the process or leave other tests out, as dotted names.
    STOPPERS = NEVER
    # True if a declaration takes effect above the place where it stands.
    HOISTS = False
    # True if a wildcard import can replace a name that is in use.
    WILDCARDS_REBIND = False

    def read(self, source: bytes, *, allow_errors: bool = False) -> Term | None:
        """Returns the file as a block of terms, or None if it does not parse."""
        self.project.check_time()
        root = parse(self.language, source, allow_errors=allow_errors)
        if root is None:
            return None
        comments = (each for each in walk(root) if each.type.endswith("comment")) if HIDDEN_BREAK.search(source) else ()
        if any(HIDDEN_BREAK.search(each.text or b"") for each in comments):
            return None
        term = Term("block", "", self._children(root, source), end=len(source))
        term.seal()
        return term

    def rewrite(self, term: Term, node: Node, source: bytes) -> Term:
        """Returns the normal form of a term whose children have theirs already. An empty term is left out."""
        return term

    def keeps(self, punctuation: str, parent: str) -> bool:
        """Whether this punctuation has a meaning that the kinds and roles do not show."""
        return False

    def test_name(self, term: Term) -> str:
        """Returns the test's name if the term declares a test, and otherwise ""."""
        raise NotImplementedError

    def group_name(self, term: Term) -> str:
        """Returns the group's name if the term is a class, module or call that may hold tests, and otherwise ""."""
        return term["name"].text if term.kind == "class" else ""

    def holds_tests(self, term: Term) -> bool:
        return any(map(self.test_name, term.walk()))

    def imports(self, term: Term) -> Iterator[Import]:
        """Yields what a term of the kind `import` imports."""
        raise NotImplementedError

    def reach(self, member: Term, old: Term) -> str:
        """Says how a new member of a file, class or group acts on tests that it does not contain, or returns "".

        `old` is the block that it joins, as at the base. That is empty for a new file.
        """
        raise NotImplementedError

    def acts_by_import(self, added: Import, old: Term, new: Term) -> bool:
        """Whether an added import can act on the old tests, even if they do not use its name."""
        return not added.name

    def runs_cases(self, term: Term) -> bool:
        """Whether a test framework takes the value of this expression as a list of cases."""
        return False

    def is_shared(self, name: str) -> bool:
        """Whether a name that a test does not declare may refer to state that outlives the test."""
        return True

    def is_private(self, imported: Import) -> bool:
        """Whether the file gets a copy of this import that no other test file sees."""
        return False

    def is_ambient(self, imported: Import) -> bool:
        """Whether the name means the same without this import."""
        return False

    def _children(self, node: Node, source: bytes) -> list[Term]:
        children: list[Term] = []
        decorators: list[Term] = []
        parent = node.type
        for index, child in enumerate(node.children):
            term = self._term(child, parent, source)
            if not term:
                continue
            if term.kind == "prefix":
                term.kind = "decorator"
                decorators.append(term)
                continue
            if term.kind in self.FLATTENED:
                children += [*decorators, *term.children]
                decorators = []
                continue
            role = node.field_name_for_child(index) or ""
            term.role = self.ROLES.get(f"{parent}.{role}", role)
            if decorators:
                term.children[:0] = decorators
                term.start = decorators[0].start
                decorators = []
            children.append(term)
        return children + decorators

    def _term(self, node: Node, parent: str, source: bytes) -> Term:
        kind, start, end = node.type, node.start_byte, node.end_byte
        if not node.is_named:
            is_layout = kind in PUNCTUATION and not self.keeps(kind, parent)
            return NOTHING if is_layout or kind.isspace() else Term("token", kind, start=start, end=end)
        if kind.endswith("comment"):
            found = self.DIRECTIVE.search(source[start:end].decode(errors="replace"))
            return Term("prefix", found[0].strip(), start=start, end=end) if found else NOTHING
        if kind in self.IGNORED:
            return NOTHING
        term = Term(self.KINDS.get(kind, kind), start=start, end=end)
        if node.child_count and term.kind != "string":
            term.children = self._children(node, source)
        else:
            term.text = source[start:end].decode("utf-8", "backslashreplace").replace("\r\n", "\n")
        if kind in self.WRAPPERS and len(term.children) == 1:
            return term.children[0]
        # A construct with a syntax error in it may lack the parts that its normal form is made from.
        return term if node.has_error and term.kind not in ("function", "class") else self.rewrite(term, node, source)
