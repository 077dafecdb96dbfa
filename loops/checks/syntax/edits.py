"""Compares the two versions of a test file, to find what it adds and what it does to the existing tests."""

import bisect
import re
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

from loops.checks.results import AddedTest, EditedTest
from loops.checks.syntax import effects, names, statements, tables
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.go import Go
from loops.checks.syntax.java import Java
from loops.checks.syntax.javascript import JavaScript
from loops.checks.syntax.members import Suite
from loops.checks.syntax.parsing import language_of
from loops.checks.syntax.project import Project
from loops.checks.syntax.python import Python
from loops.checks.syntax.rust import Rust
from loops.checks.syntax.statements import Body, Place
from loops.checks.syntax.terms import NOTHING, Term

DIALECTS: dict[str, type[Dialect]] = {"python": Python, "go": Go, "rust": Rust, "java": Java}
# In one file, this many edited tests are quoted, each up to this many bytes.
MAX_EDITS, MAX_QUOTE_BYTES = 50, 8000
# A removed test is compared with this many added ones, to find its new name.
MAX_CANDIDATES = 200
ALTERED = "is altered"


@dataclass
class FileEdit:
    """What a change does to one file of tests."""

    # Why the change needs review. It is "" if the change only adds tests and what they need.
    fault: str = ""
    added: list[AddedTest] = field(default_factory=list)
    edited: list[EditedTest] = field(default_factory=list)


def dialect_for(path: str, project: Project) -> Dialect | None:
    # The snapshot files of Jest and Vitest are JavaScript.
    language = language_of(re.sub(r"\.[cm]?[jt]sx?\.snap$", ".js", path))
    return DIALECTS.get(language, JavaScript)(language, path, project) if language else None


def compare(path: str, old: bytes | None, new: bytes, project: Project) -> FileEdit | None:
    """Judges the new version of a test file, which is a new file if `old` is None.

    Returns None if the language is not known, or if either version does not parse.
    """
    dialect = dialect_for(path, project)
    try:
        after = dialect and dialect.read(new)
        before = NOTHING if old is None or not dialect else dialect.read(old)
        if not dialect or after is None or before is None:
            return None
        return Comparison(dialect, old or b"", new).run(before, after)
    except RecursionError:
        return None


class Comparison:
    """Walks the old and the new tree of one file side by side."""

    def __init__(self, dialect: Dialect, old_source: bytes, new_source: bytes) -> None:
        self.dialect, self.old_source, self.new_source = dialect, old_source, new_source
        self.result = FileEdit()
        # All the added members, statements and cases.
        self.additions: list[Term] = []
        # The tests that are new or that gain something, in the order found.
        self.grown: dict[Term, None] = {}
        self.writers: set[str] = set()

    def run(self, old: Term, new: Term) -> FileEdit:
        if old:
            self._suite(old, new)
        else:
            for member in new.children:
                self._flag(self.dialect.reach(member, NOTHING))
                self._add(member)
        if self.additions and not self.result.fault:
            scan = effects.Effects(self.dialect, old, new, self.additions)
            self._flag(next(filter(None, map(scan.fault, self.additions)), ""))
        for test in sorted(self.grown, key=lambda each: each.start):
            self.result.added.append(
                {"name": self._name(test), "line": self._line(test.start), "last_line": self._line(test.end - 1)}
            )
        return self.result

    def _suite(self, old: Term, new: Term) -> None:
        """Compares two blocks whose members are tests and definitions, and records what it finds."""
        suite = Suite(self.dialect, old, new)
        pairs, removed, added = self._match(old, new)
        for member in added:
            if any(effects.writes(member)) and member.kind == "function" and not self.dialect.test_name(member):
                own = names.variables(member["body"], self.dialect)
                if any(target.path[0] not in own for target, _ in effects.writes(member)):
                    self.writers.add(member["name"].text)
        for before, after in pairs:
            if fault := self._term(before, after, None):
                self._flag(f"`{self._name(before)}` {fault}", before, after)
        for member in removed:
            successor = self._successor(member, added)
            if successor:
                added.remove(successor)
            verb = "renamed or altered" if successor else "removed"
            self._flag(f"`{self._name(member)}` is {verb}", member, successor)
        for fault, old_import, new_import in sorted(suite.import_faults(), key=lambda found: found[0]):
            self._flag(fault, old_import, new_import)
        for member in added:
            self._flag(suite.fault(member))
            self._add(member)
        # Variables and statements take effect in order, and so do two definitions of one name.
        shapes = [statements.shape(before, self.dialect) for before, _ in pairs]
        ordered = (
            [
                after.start
                for before, after in pairs
                if (len(set(shapes)) < len(shapes) and before.kind == "function" and self.dialect.language == "python")
                or (before.kind in ("declare", "assign", "call", "if") and not self._holds_tests(before))
            ]
            if self.dialect.HOISTS
            else []
        )
        if ordered != sorted(ordered):
            self._flag("it changes the order of its statements")

    def _match(self, old: Term, new: Term) -> tuple[list[tuple[Term, Term]], list[Term], list[Term]]:
        """Returns the members that are in both blocks, those that are removed, and those that are added."""
        before, after = ([each for each in block.children if each.kind != "import"] for block in (old, new))
        partners: dict[Term, Term] = {}
        for identity in (lambda term: term.key, lambda term: statements.shape(term, self.dialect)):
            waiting: dict[object, deque[Term]] = {}
            taken = set(partners.values())
            for term in after:
                if term not in taken:
                    waiting.setdefault(identity(term), deque()).append(term)
            for term in before:
                if term not in partners and (queue := waiting.get(identity(term))):
                    partners[term] = queue.popleft()
        taken = set(partners.values())
        pairs = [(term, partners[term]) for term in before if term in partners]
        return pairs, [term for term in before if term not in partners], [term for term in after if term not in taken]

    def _term(self, old: Term, new: Term, place: Place | None) -> str:
        """Says what happens to the old term, or returns "" if it only grows. `place` is None outside any test."""
        if old.key == new.key:
            return ""
        if (old.kind, old.text, old.role) != (new.kind, new.text, new.role):
            return ALTERED
        if place is None and self.dialect.test_name(old):
            place = Place(old)
        if old.kind == "block" and place:
            return self._body(old, new, place)
        if old.kind == "block" and (
            old.up.kind == "class" or self._holds_tests(old) or self.dialect.group_name(old.up.up.up)
        ):
            self._suite(old, new)
            return ""
        if old.kind == "list" and tables.is_table(new, self.dialect):
            return self._table(old, new)
        if old.kind == "fields":
            return "" if tables.added_cases(old, new) is not None else ALTERED
        if fault := self._decorators(old, new):
            return fault
        before, after = ([each for each in term.children if each.kind != "decorator"] for term in (old, new))
        if len(before) != len(after):
            return ALTERED
        for one, other in zip(before, after, strict=True):
            if one.role != other.role:
                return ALTERED
            if one.key != other.key and (
                fault := self._term(one, other, place and place.inside(old, one, self.dialect))
            ):
                return fault
        return ""

    def _decorators(self, old: Term, new: Term) -> str:
        pairs = statements.align(old.decorators, new.decorators, self.dialect)
        if pairs is None:
            return "loses a decorator or an attribute"
        for decorator in new.decorators:
            if decorator in pairs:
                if fault := self._term(pairs[decorator], decorator, None):
                    return fault
            elif decorator.path[-1] in self.dialect.CASE_DECORATORS:
                self._add(decorator)
            else:
                return f"gains `{self._quote(self.new_source, decorator).strip().splitlines()[0][:60]}`"
        return ""

    def _body(self, old: Term, new: Term, place: Place) -> str:
        pairs = statements.align(old.children, new.children, self.dialect)
        if pairs is None:
            return ALTERED
        for after, before in pairs.items():
            is_last = place.is_last and before is old.children[-1]
            inner = Place(place.test, is_last, place.expects_failure)
            if (
                self.dialect.test_name(before)
                and self.dialect.language == "go"
                and not _shares_variables(before, place, self.dialect)
            ):
                inner = Place(before)
            if fault := self._term(before, after, inner):
                return fault
        added = [each for each in new.children if each not in pairs]
        if added and (fault := Body(self.dialect, place, pairs, self.writers).fault(new)):
            return fault
        for statement in added:
            self._flag(self.dialect.reach(statement, old) if statement.kind == "call" else "")
            self._add(statement)
        return ""

    def _table(self, old: Term, new: Term) -> str:
        cases = tables.added_cases(old, new)
        if cases is None:
            return "loses or alters a case"
        if any(each.kind == "pair" and each.children[0].text == "only" for case in cases for each in case.children):
            return "gains a case that leaves the others out"
        for case in cases:
            self._add(case)
        holder = next((each for each in new.ancestors() if each.kind in ("declare", "function")), NOTHING)
        if cases and holder.kind == "declare":
            for use in tables.uses_of(holder):
                self._grow_test_around(use)
        return ""

    def _add(self, term: Term) -> None:
        self.additions.append(term)
        tests = [
            each for each in term.walk(lambda each: bool(self.dialect.test_name(each))) if self.dialect.test_name(each)
        ]
        self.grown.update(dict.fromkeys(tests))
        if not tests:
            self._grow_test_around(term)

    def _grow_test_around(self, term: Term) -> None:
        if test := next(filter(self.dialect.test_name, term.ancestors()), None):
            self.grown[test] = None

    def _holds_tests(self, term: Term) -> bool:
        return any(map(self.dialect.test_name, term.walk()))

    def _successor(self, removed: Term, added: list[Term]) -> Term | None:
        """Returns the added member that is most like the removed one, if it is like it at all."""
        if len(self.result.edited) >= MAX_EDITS:
            return None
        leaves = _leaves(removed)
        likeness = {
            each: len(leaves & other) / len(leaves | other)
            for each in added[:MAX_CANDIDATES]
            if each.kind == removed.kind and (other := _leaves(each))
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= 0.5 else None

    def _flag(self, fault: str, old: Term | None = None, new: Term | None = None) -> None:
        """Records a fault, unless it is "". With `old`, it also quotes the old and the new form of what is altered."""
        self.result.fault = self.result.fault or fault
        if old and len(self.result.edited) < MAX_EDITS:
            edit: EditedTest = {
                "name": self._name(old),
                "line": self._line(new.start) if new else 0,
                "old": self._quote(self.old_source, old),
                "new": self._quote(self.new_source, new) if new else "",
            }
            if edit not in self.result.edited:
                self.result.edited.append(edit)
        if new:
            self.grown.pop(new, None)

    def _name(self, term: Term) -> str:
        own = (
            self.dialect.test_name(term)
            or self.dialect.group_name(term)
            or ", ".join(names.declared_in(term, self.dialect)[:3])
        )
        groups = [
            name for each in term.ancestors() if (name := self.dialect.group_name(each) or self.dialect.test_name(each))
        ]
        fallback = ".".join(filter(None, term.path)) or term.kind.replace("_", " ")
        name = " > ".join([*reversed(groups), "imports" if term.kind == "import" else own or fallback])
        return " ".join(name.replace("`", "'").split())[-200:]

    def _quote(self, source: bytes, term: Term) -> str:
        """Returns the term's source, with the indentation of its first line."""
        before = source[max(term.start - 200, 0) : term.start].rpartition(b"\n")[2]
        text = source[term.start : min(term.end, term.start + MAX_QUOTE_BYTES)]
        return ((b"" if before.strip() else before) + text).decode(errors="replace")

    def _line(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(b"\n", self.new_source)]


def _shares_variables(subtest: Term, place: Place, dialect: Dialect) -> bool:
    """Whether the test around a subtest has variables, other than those of its table, that the subtest could change."""
    outer = (each for each in place.test["body"].children if each.kind in ("declare", "declarations"))
    return any(each["right"].kind != "conversion" for each in outer)


def _leaves(term: Term) -> set[str]:
    return {each.text for each in term.walk() if each.text and each.kind != "token"}
