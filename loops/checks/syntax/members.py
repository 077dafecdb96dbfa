"""Judges the imports and members that an existing file, class or group of tests gains or loses."""

import re
from collections.abc import Iterator
from functools import cached_property

from loops.checks.syntax import names, tables
from loops.checks.syntax.dialect import Dialect, Import
from loops.checks.syntax.terms import Term

# The number of base classes that are searched for a member which a new one would override.
MAX_BASES = 20


class Suite:
    """A block that holds tests or definitions, as at the base (`old`) and in the change (`new`)."""

    def __init__(self, dialect: Dialect, old: Term, new: Term) -> None:
        self.dialect, self.old, self.new = dialect, old, new

    def import_faults(self) -> Iterator[tuple[str, Term | None, Term | None]]:
        """Yields each way in which the imports change what old code means, with the old and the new import."""
        old, new = self._imports(self.old), self._imports(self.new)
        by_name = {each.name: term for each, term in new.items()}
        for each in old.keys() - new.keys():
            if self._is_missed(each, new):
                reason = f"it changes the import of `{each.name if each.name.strip('*') else each.module}`"
                yield reason, old[each], by_name.get(each.name)
        for each in new.keys() - old.keys():
            if self.dialect.acts_by_import(each, self.old, self.new):
                yield f"importing `{each.module or each.item}` can act on the old tests", None, new[each]
            elif each.name in self._taken and Import("*", each.module) not in old and not self.dialect.is_ambient(each):
                yield f"a new import rebinds `{each.name}`", None, new[each]

    def fault(self, member: Term) -> str:
        """Says how an added member can act on the old ones, or returns ""."""
        self.dialect.project.check_time()
        if reason := self.dialect.reach(member, self.old):
            return reason
        if (
            member.kind in ("if", "loop", "try", "block", "with_statement", "static_initializer")
            or member.path[-1] == "forEach"
        ):
            blocks = [each for each in member.walk(lambda each: each.kind == "block") if each.kind == "block"]
            reasons = (self.fault(each) for block in blocks for each in block.children)
            if reason := next(filter(None, reasons), ""):
                return reason
        elif not self._only_defines(member):
            return "it adds a statement that runs along with the old tests"
        if member.kind == "declare" and (handed := self._old_tests.intersection(member["right"].mentions)):
            # Calling a decorator such as `pytest.mark.skip` changes the function that it is given.
            return f"it does something with `{min(handed)}`"
        is_scoped = self.dialect.language != "python" and member.kind in ("loop", "if", "block", "static_initializer")
        for name in () if is_scoped else names.declared_in(member, self.dialect):
            if name in self._defined:
                return f"it defines `{name}` a second time"
            if name in self._taken:
                return f"its new `{name}` hides the one that old code uses"
        return ""

    def _only_defines(self, member: Term) -> bool:
        kinds = ("function", "class", "declare", "declarations", "import", "string", *self.dialect.DEFINITIONS)
        if member.kind in kinds or self.dialect.test_name(member) or self.dialect.group_name(member):
            return True
        if member.kind == "assign" or tables.is_assertion(member):
            # `effects` judges what an assignment changes.
            return member.kind != "raise_statement" and member["left"].path[0] not in self._taken - {
                "exports",
                "module",
            }
        if member.kind != "call":
            return False
        if member.path[0] == "console" or (member.path == ("print",) and "print" not in self._new_names):
            return all(each.kind == "string" for each in member.arguments)
        if member.path[0] not in self._taken and member.path[0] in self._new_names:
            return True
        return (
            bool(re.search("test|^(it|run)[A-Z]|^main$", member.path[-1], re.IGNORECASE))
            or member.path[0] in self._test_makers
        )

    def _is_missed(self, dropped: Import, new: dict[Import, Term]) -> bool:
        if dropped.name == "*":
            return self.dialect.WILDCARDS_REBIND
        if not dropped.name or (self.dialect.language == "python" and dropped.name.lower().startswith("test_")):
            return True
        is_collected = self.dialect.language == "python" and re.match("Test(?!Case$)", dropped.name)
        return bool(is_collected) or (dropped.name in self._still_used and Import("*", dropped.module) not in new)

    def _imports(self, block: Term) -> dict[Import, Term]:
        return {each: term for term in block.children if term.kind == "import" for each in self.dialect.imports(term)}

    @cached_property
    def _still_used(self) -> set[str]:
        return names.used_by(self.new, self.dialect) & names.used_by(self.old, self.dialect)

    @cached_property
    def _new_names(self) -> set[str]:
        members = (each for each in self.new.children if each.kind != "import")
        return {name for each in members for name in names.declared_in(each, self.dialect)}

    @cached_property
    def _test_makers(self) -> set[str]:
        """The file's functions that declare tests when they are called."""
        holders = {each for term in self.new.file.walk() if self.dialect.test_name(term) for each in term.ancestors()}
        return {name for each in holders for name in names.declared_by(each, self.dialect)}

    @cached_property
    def _old_tests(self) -> set[str]:
        """The names of the old tests and of their classes."""
        definitions = (each for each in self.old.children if each.kind in ("function", "class"))
        return {each["name"].text for each in definitions if self.dialect.HOISTS and self.dialect.holds_tests(each)}

    @cached_property
    def _defined(self) -> set[str]:
        members = (each for each in self.old.children if each.kind not in ("import", "loop"))
        return {name for each in members for name in names.declared_in(each, self.dialect)}

    @cached_property
    def _taken(self) -> set[str]:
        """The names that a new member may not have, since old code defines or uses them."""
        taken = names.used_by(self.old, self.dialect) | self._defined
        owner = self.old.up
        if owner.kind == "class" and self.dialect.language != "rust":
            own = (
                each for each in self.old.walk() if each.kind == "member" and each.path[0] in ("self", "cls", "this")
            )
            taken = set() if self.dialect.language == "python" else taken
            taken |= {each.path[1] for each in own} | self._inherited(owner)
        return taken

    def _inherited(self, owner: Term) -> set[str]:
        """Returns the names of the members of the class's bases, as far as the base's test files define them."""
        file = owner.file
        ending = self.dialect.path[self.dialect.path.rfind(".") :]
        found: set[str] = set()
        bases = sorted(owner["bases"].words - {"TestCase", "unittest", "object"})
        for base in bases:
            if bases.index(base) >= MAX_BASES:
                break
            others = (
                ()
                if base in file.mentions and _classes(file, base)
                else self.dialect.project.files_with_class(base, ending)[:3]
            )
            for tree in (file, *filter(None, map(self.dialect.read, others))):
                for parent in _classes(tree, base):
                    found.update(
                        name for each in parent["body"].children for name in names.declared_in(each, self.dialect)
                    )
                    bases += sorted(parent["bases"].words - {*bases, "TestCase", "unittest", "object"})
        return found


def _classes(file: Term, name: str) -> list[Term]:
    return [each.up for each in file.mentions.get(name, []) if each.role == "name" and each.up.kind == "class"]
