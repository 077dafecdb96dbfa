"""Compares the two versions of a test file, to find what it adds and what it does to the existing tests."""

import re

from loops.checks.syntax import effects, matching, tables
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.findings import FileEdit, Findings
from loops.checks.syntax.go import Go
from loops.checks.syntax.java import Java
from loops.checks.syntax.javascript import JavaScript
from loops.checks.syntax.members import Suite
from loops.checks.syntax.parsing import language_of
from loops.checks.syntax.project import Project
from loops.checks.syntax.python import Python
from loops.checks.syntax.rust import Rust
from loops.checks.syntax.statements import Body, Place, is_plainly_called
from loops.checks.syntax.terms import NOTHING, Term, is_function

DIALECTS: dict[str, type[Dialect]] = {"python": Python, "go": Go, "rust": Rust, "java": Java}
ALTERED = "is altered"


def dialect_for(path: str, project: Project) -> Dialect | None:
    # The snapshot files of Jest and Vitest are JavaScript.
    language = language_of(re.sub(r"\.[cm]?[jt]sx?\.snap$", ".js", path))
    return DIALECTS.get(language, JavaScript)(language, path, project) if language else None


def compare(path: str, old: bytes | None, new: bytes, project: Project) -> FileEdit | None:
    """Judges the new version of a test file, which is a new file if `old` is None.

    Returns None if the language is not known, a limit is reached, or a version of an edited file does not parse.
    """
    dialect = dialect_for(path, project)
    if dialect is None:
        return None
    try:
        # A grammar may lag behind its language, so a new file is searched as far as it parses.
        after = dialect.read(new, allow_errors=old is None)
        before = NOTHING if old is None else dialect.read(old)
        if before is None or after is None:
            return None
        return Comparison(dialect, Findings(dialect, old or b"", new)).run(before, after)
    except (RecursionError, TimeoutError):
        return None


class Comparison:
    """Walks the old and the new tree of one file side by side.

    A method that returns text says what happens to the old term, or returns "" if that term only grows.
    """

    def __init__(self, dialect: Dialect, findings: Findings) -> None:
        self.dialect, self.findings = dialect, findings
        # All the added members, statements and cases.
        self.additions: list[Term] = []
        # The names of the added helpers that change something which they are given.
        self.writers: set[str] = set()

    def run(self, old: Term, new: Term) -> FileEdit:
        if old:
            self._suite(old, new)
        else:
            for member in new.children:
                self.findings.flag(self.dialect.reach(member, NOTHING))
                self._add(member)
        if self.additions and not self.findings.fault:
            scan = effects.Effects(self.dialect, old, new, self.additions)
            self.findings.flag(next(filter(None, map(scan.fault, self.additions)), ""))
        return self.findings.result()

    def _suite(self, old: Term, new: Term) -> None:
        """Compares two blocks whose members are tests and definitions, and records what it finds."""
        findings, suite = self.findings, Suite(self.dialect, old, new)
        pairs, removed, added = matching.pair_members(old, new, self.dialect)
        self.writers.update(name for member in added for name in effects.writing_helpers(member, self.dialect))
        for before, after in pairs:
            if fault := self._term(before, after, None):
                findings.flag(f"`{findings.name(before)}` {fault}", before, after)
        for member in removed:
            if successor := findings.successor(member, added):
                added.remove(successor)
            findings.flag(f"`{findings.name(member)}` is {'replaced' if successor else 'removed'}", member, successor)
        for fault, old_import, new_import in sorted(suite.import_faults(), key=lambda found: found[0]):
            findings.flag(fault, old_import, new_import)
        for member in added:
            fault = suite.fault(member)
            # A second test of the same name takes the first one's place.
            name = self.dialect.test_name(member) if fault else ""
            shadowed = next((each for each in old.children if name and self.dialect.test_name(each) == name), None)
            self._add(member)
            findings.flag(fault, shadowed, shadowed and member)
        if matching.is_reordered(pairs, self.dialect):
            findings.flag("it changes the order of its statements")

    def _term(self, old: Term, new: Term, place: Place | None) -> str:
        """Compares two terms that stand in the same place, which is None outside any test."""
        if old.key == new.key:
            return ""
        self.dialect.project.check_time()
        if (old.kind, old.text) != (new.kind, new.text):
            return ALTERED
        if place is None and self.dialect.test_name(old):
            place = Place(old)
        elif place is None and self._is_checking_helper(old):
            # The test that calls it goes on afterwards.
            place = Place(old, is_last=False)
        if old.kind == "block" and place:
            return self._body(old, new, place)
        if old.kind == "block" and self._is_suite(old):
            self._suite(old, new)
            return ""
        if old.kind == "list" and tables.is_table(new, self.dialect):
            return self._table(old, new)
        if old.kind == "object_pattern" and old.up.kind == "declare":
            return "" if _takes_more_fields(old, new) else ALTERED
        if old.kind == "fields":
            return ALTERED if tables.added_cases(old, new) is None else ""
        return self._decorators(old, new) or self._parts(old, new, place)

    def _is_checking_helper(self, term: Term) -> bool:
        """Whether the term is a plain function that makes assertions for the file's tests, which need it to pass."""
        name = term["name"].text
        if not (is_function(term) and name) or term.decorators or self.dialect.holds_tests(term):
            return False
        if self.dialect.reach(term, term.up) or not any(map(tables.is_assertion, term["body"].walk())):
            return False
        uses = [each for each in term.file.walk() if each.text == name and each.up is not term]
        are_in_tests = all(any(map(self.dialect.test_name, each.ancestors())) for each in uses)
        return bool(uses) and are_in_tests and all(map(is_plainly_called, uses))

    def _is_suite(self, block: Term) -> bool:
        is_group = block.up.kind == "class" or self.dialect.group_name(block.up.up.up)
        return bool(is_group) or self.dialect.holds_tests(block)

    def _parts(self, old: Term, new: Term, place: Place | None) -> str:
        before, after = ([each for each in term.children if each.kind != "decorator"] for term in (old, new))
        if [each.role for each in before] != [each.role for each in after]:
            return ALTERED
        changed = ((one, other) for one, other in zip(before, after, strict=True) if one.key != other.key)
        faults = (self._term(one, other, place and place.inside(old, one, self.dialect)) for one, other in changed)
        return next(filter(None, faults), "")

    def _decorators(self, old: Term, new: Term) -> str:
        pairs = matching.align(old.decorators, new.decorators, self.dialect)
        if pairs is None:
            return "loses a decorator or an attribute"
        for decorator in new.decorators:
            if decorator in pairs:
                if fault := self._term(pairs[decorator], decorator, None):
                    return fault
            elif decorator.path[-1] in self.dialect.CASE_DECORATORS:
                self._add(decorator)
            else:
                return f"gains `{self.findings.first_line(decorator)}`"
        return ""

    def _body(self, old: Term, new: Term, place: Place) -> str:
        pairs = matching.align(old.children, new.children, self.dialect)
        if pairs is None:
            return ALTERED
        for after, before in pairs.items():
            # What is appended to a subtest comes last in it. `effects` finds what it does to the other subtests.
            is_last = bool(self.dialect.test_name(before)) or (place.is_last and before is old.children[-1])
            test = before if self.dialect.test_name(before) else place.test
            if fault := self._term(before, after, Place(test, is_last, place.expects_failure)):
                return fault
        added = [each for each in new.children if each not in pairs]
        if added and (fault := Body(self.dialect, place, pairs, self.writers).fault(new)):
            return fault
        for statement in added:
            if statement.kind == "call":
                self.findings.flag(self.dialect.reach(statement, old))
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
                self.findings.extend(use)
        return ""

    def _add(self, term: Term) -> None:
        self.dialect.project.check_time()
        self.additions.append(term)
        self.findings.add(term)


def _takes_more_fields(old: Term, new: Term) -> bool:
    """Whether a pattern such as `{ a, b }` only gains names that the old code around it does not use."""
    added = tables.added_cases(old, new)
    if added is None or any(each.kind == "rest_pattern" for each in new.children):
        return False
    scope = next(filter(is_function, old.ancestors()), old.file)
    return all(each.kind == "name" and each.text not in scope.mentions for each in added)
