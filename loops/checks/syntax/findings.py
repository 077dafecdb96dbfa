"""Collects what the comparison of two versions of a test file finds, with names, lines and quotes."""

import bisect
import re
from dataclasses import dataclass, field

from loops.checks.results import AddedTest, EditedTest
from loops.checks.syntax import names
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import Term

# In one file, this many edited tests are quoted, each up to this many bytes.
MAX_EDITS, MAX_QUOTE_BYTES = 50, 8000
# A removed test is compared with this many added ones, to find its new name.
MAX_CANDIDATES = 200


@dataclass(frozen=True)
class FileEdit:
    """What a change does to one file of tests."""

    # Why the change needs review. It is "" if the change only adds tests and what they need.
    fault: str = ""
    added: list[AddedTest] = field(default_factory=list)
    edited: list[EditedTest] = field(default_factory=list)


class Findings:
    """The first fault in a file, the tests that are altered, and those that are new or that gain something."""

    def __init__(self, dialect: Dialect, old_source: bytes, new_source: bytes) -> None:
        self.dialect, self.old_source, self.new_source = dialect, old_source, new_source
        self.fault = ""
        self._edited: list[EditedTest] = []
        self._grown: set[Term] = set()
        self._new: set[Term] = set()
        self._line_ends = [found.start() for found in re.finditer(b"\n", new_source)]

    def result(self) -> FileEdit:
        added = [self._entry(test) for test in sorted(self._grown, key=lambda each: each.start)]
        return FileEdit(self.fault, added, self._edited)

    def _entry(self, test: Term) -> AddedTest:
        entry: AddedTest = {
            "name": self.name(test),
            "line": self._line(test.start),
            "last_line": self._line(test.end - 1),
        }
        return entry if test in self._new else {**entry, "is_old": True}

    def flag(self, fault: str, old: Term | None = None, new: Term | None = None) -> None:
        """Records a fault, unless it is "". With `old`, it also quotes the old and the new form of what is altered."""
        self.fault = self.fault or fault
        if new:
            self._grown.discard(new)
        if old and len(self._edited) < MAX_EDITS:
            edit: EditedTest = {
                "name": self.name(old),
                "line": self._line(new.start) if new else 0,
                "old": _quote(self.old_source, old),
                "new": _quote(self.new_source, new) if new else "",
            }
            if edit not in self._edited:
                self._edited.append(edit)

    def add(self, term: Term) -> None:
        """Records the tests in an added term. If it has none, records the test that it is part of."""
        is_test = self.dialect.test_name
        tests = list(filter(is_test, term.walk(lambda each: bool(is_test(each)))))
        self._new.update(tests)
        self._grown.update(tests or list(filter(is_test, term.ancestors()))[:1])

    def extend(self, term: Term) -> None:
        """Records the old test that this term is or is part of, as one that gains cases."""
        self._grown.update(list(filter(self.dialect.test_name, [term, *term.ancestors()]))[:1])

    def successor(self, removed: Term, added: list[Term]) -> Term | None:
        """Returns the added member that is most like the removed one, if it shares half of its words and literals."""
        if len(self._edited) >= MAX_EDITS:
            return None
        likeness = {
            each: len(removed.leaves & each.leaves) / len(removed.leaves | each.leaves)
            for each in added[:MAX_CANDIDATES]
            if each.kind == removed.kind and each.leaves
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= 0.5 else None

    def name(self, term: Term) -> str:
        """Returns the name of a test, helper or statement, after those of the groups around it."""
        dialect = self.dialect
        *groups, own = (dialect.test_name(each) or dialect.group_name(each) for each in [term, *term.ancestors()][::-1])
        if term.kind == "import":
            own = "imports"
        own = own or ", ".join(names.declared_by(term, dialect)[:3]) or ".".join(filter(None, term.path))
        name = " > ".join([*filter(None, groups), own or term.kind.replace("_", " ")])
        return " ".join(name.replace("`", "'").split())[-200:]

    def first_line(self, term: Term) -> str:
        """Returns the start of an added term's source."""
        return _quote(self.new_source, term).strip().partition("\n")[0][:60]

    def _line(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1


def _quote(source: bytes, term: Term) -> str:
    """Returns the term's source, with the indentation of its first line."""
    before = source[max(term.start - 200, 0) : term.start].rpartition(b"\n")[2]
    text = source[term.start : min(term.end, term.start + MAX_QUOTE_BYTES)]
    return ((b"" if before.strip() else before) + text).decode(errors="replace")
