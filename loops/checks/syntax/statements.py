"""Judges the statements that are added to the body of an existing test."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from loops.checks.syntax import effects, names, tables
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import NOTHING, Term, is_function

# Calls that end a test, or change how it runs or counts.
SKIP = re.compile(
    r"skip(Test)?|Skip(f|Now)?|importorskip|xfail|todo|pending|assum(e|ing)\w*|abort|done|Parallel|Goexit"
)
PATCH = re.compile(r"(set|del)(attr|item|env)|Setenv|chdir|patch|spyOn|stub\w*|useFakeTimers|exec|eval")
LOG = re.compile(r"print(ln|f)?|eprintln|dbg|log|Logf?|Helper|Print(ln|f)?|debug")
# Calls that make a new object, whatever they are given: constructors, and functions that copy.
MAKER = re.compile(r"[A-Z]\w*|new|(deep)?copy|clone|structuredClone|list|dict|set|sorted|make")
HANDLERS = ("catch_clause", "except_clause", "except_group_clause")


@dataclass(frozen=True)
class Place:
    """Where a term stands in an existing test."""

    # The test as it is at the base.
    test: Term
    # True if none of the test's old code runs after this term.
    is_last: bool = True
    expects_failure: bool = False

    def inside(self, parent: Term, child: Term, dialect: Dialect) -> "Place":
        """Returns the place of a child of the term that is at this place, which is not a block."""
        is_subtest = bool(dialect.test_name(parent))
        is_callback = is_function(parent) and not (is_subtest or dialect.test_name(parent.up.up))
        is_last = self.is_last and not is_callback and parent.kind not in ("loop", "try")
        is_caught = (
            parent.kind == "try" and child.role == "body" and any(each.kind in HANDLERS for each in parent.children)
        )
        heads = (each for each in parent.walk(lambda each: each.kind == "block") if each.kind in ("name", "property"))
        expects = parent.kind not in ("if", "loop") and any(_expects_failure(each) for each in heads)
        return Place(self.test, is_last, self.expects_failure or is_caught or expects)


def _expects_failure(word: Term) -> bool:
    is_junit_4 = word.text == "expected" and word.role == "key" and word.up.up.up.kind == "decorator"
    return is_junit_4 or bool(tables.EXPECTS_FAILURE.fullmatch(word.text))


def is_plainly_called(name: Term) -> bool:
    """Whether this use of a function's name is a call by itself, whose failure fails the test that it stands in."""
    callee = name.up if name.kind == "property" else name
    if callee.role != "function" or callee.up.up.kind != "block":
        return False
    for term in name.ancestors():
        heads = (each for each in term.walk(lambda each: each.kind == "block") if each.kind in ("name", "property"))
        if term.kind == "try" or any(map(_expects_failure, heads)):
            return False
    return True


class Body:
    """Judges the additions to one block of a test. `pairs` maps each statement that is not new to its old form."""

    def __init__(self, dialect: Dialect, place: Place, pairs: Mapping[Term, Term], writers: Collection[str]) -> None:
        self.dialect, self.place, self.pairs = dialect, place, pairs
        # The file's new helpers that change something.
        self.writers = writers
        # The names that added statements give to what may be old objects.
        self._borrowed: set[str] = set()

    def fault(self, block: Term) -> str:
        """Says how an added statement can change what the old ones see or whether they run, or returns ""."""
        if self.place.expects_failure:
            return "gains a statement where a failure is expected"
        used = names.used_by(self.place.test, self.dialect)
        last_old = max((index for index, term in enumerate(block.children) if term in self.pairs), default=-1)
        rebinds = self._live_rebindings(block)
        own: set[str] = set()
        for index, term in enumerate(block.children):
            self.dialect.project.check_time()
            if term in self.pairs:
                own -= self.pairs[term].words
                continue
            if name := rebinds.get(term) or self._hoisted(term, used):
                return f"rebinds `{name}`"
            is_last = self.place.is_last and index > last_old
            if self._skips(term) or (not is_last and tables.early_exit(term)):
                return "gains a way to end early"
            own |= self._created_by(term, own)
            if not is_last and not self._only_observes(term, own):
                return "gains a statement that may change what its old ones see"
        return ""

    def _live_rebindings(self, block: Term) -> dict[Term, str]:
        """Finds the added statements that bind a name which an old statement goes on to read."""
        live = set() if self.place.is_last else set(self.place.test.mentions)
        closures = (each for term in self.pairs.values() for each in term.walk(is_function) if is_function(each))
        # An old closure may be called by any later statement, and then reads the variables that it captured.
        captured = {name for each in closures for name in names.used_by(each, self.dialect)}
        found, is_last = {}, self.place.is_last
        for term in reversed(block.children):
            if old := self.pairs.get(term):
                is_last = False
                live -= _overwritten_by(old)
                live |= names.used_by(old, self.dialect) - _set_before_use(old, self.dialect)
            elif clash := [name for name in self._bound_by(term) if name in live or (name in captured and not is_last)]:
                found[term] = min(clash)
        return found

    def _bound_by(self, term: Term) -> set[str]:
        is_scoped = self.dialect.language != "python" and term.kind in ("if", "loop", "block", "try")
        declared = set(names.declared_in(term, self.dialect))
        assigned = {target.text for target, _ in effects.writes(term) if target.kind == "name"}
        if is_scoped or term.kind == "call":
            return assigned - names.variables(term, self.dialect)
        return (declared | assigned) - {"_"}

    def _hoisted(self, term: Term, used: set[str]) -> str:
        """Returns a name that the statement takes away from the old code above it, or ""."""
        declared = set(names.declared_in(term, self.dialect))
        if term.kind == "import" and any(each.name == "*" for each in self.dialect.imports(term)):
            return "*"
        if (
            term.kind in ("function", "class", "import", *self.dialect.DEFINITIONS)
            and self.dialect.language != "python"
        ):
            return min(declared & self.place.test.words, default="")
        return min(declared & used, default="") if self.dialect.HOISTS else ""

    def _skips(self, term: Term) -> bool:
        if self.dialect.test_name(term):
            return False
        inside = list(term.walk(is_function))
        calls = (each.path for each in inside if each.kind == "call")
        # A `yield` turns a test into a generator, whose body the runner never starts.
        if "SkipTest" in term.words or any(each.kind == "yield" for each in inside):
            return True
        return any(SKIP.fullmatch(path[-1]) or path == ("t", "end") for path in calls)

    def _created_by(self, term: Term, own: set[str]) -> set[str]:
        """Returns the names that the statement gives to new objects, as opposed to the test's old ones."""
        created = names.variables(term, self.dialect)
        for each in term.walk():
            if each.kind in ("declare", "assign", "loop"):
                bound = set(names.in_pattern(each["left"]))
                if self._may_be_old(each["right"], own):
                    self._borrowed |= bound
                    created -= bound
                else:
                    created |= bound
        return created

    def _may_be_old(self, value: Term, own: set[str]) -> bool:
        """Whether the value may be one of the test's old objects, or may lead to one, as `vars(cart)` does."""
        if value.kind in ("name", "member", "index", "conversion") and value.path[0] not in {"", *own}:
            return True
        if value.kind == "new_expression" or (value.kind == "call" and self._makes_an_object(value)):
            return False
        old = (self._old_objects | self._borrowed) - own
        return (
            not old.isdisjoint(value.mentions)
            or "this" in value.leaves
            or any(map(effects.is_reflective, value.walk()))
        )

    def _makes_an_object(self, call: Term) -> bool:
        # In Go, any public function's name has a capital.
        if self.dialect.language == "go" and call.path[-1][:1].isupper():
            return call.path[-1].startswith(("New", "Clone"))
        return bool(MAKER.fullmatch(call.path[-1]))

    def _only_observes(self, term: Term, own: set[str]) -> bool:
        """Whether the statement only asserts, or works on the objects in `own`, which added statements made."""
        if term.kind in ("global_statement", "nonlocal_statement") or not term.words.isdisjoint(self.writers):
            return False
        if term.kind in ("defer_statement", "go_statement") and term.path[0] not in own:
            return False
        for target, write in effects.writes(term):
            if target.path[0] not in own and (target.kind != "name" or write.kind == "call"):
                return False
        if any(self._changes_an_old_object(each, own) for each in term.walk() if each.kind == "call"):
            return False
        is_subtest = self.dialect.test_name(term)
        if not is_subtest and any(each.kind == "call" and any(map(PATCH.fullmatch, each.path)) for each in term.walk()):
            return False
        statements = (each for each in term.walk(self._stands_apart) if each.up.kind == "block")
        calls = (each.children[-1] if each.kind.startswith("await") else each for each in statements)
        return all(self._is_passive(each, own) for each in calls if each.kind == "call")

    def _changes_an_old_object(self, call: Term, own: set[str]) -> bool:
        receiver = call["function"]["object"]
        if not (receiver and effects.MUTATOR.fullmatch(call.path[-1])) or tables.is_assertion(call):
            return False
        if receiver.kind == "call":
            return self._may_be_old(receiver, own)
        return call.path[0] in (self._old_objects | self._borrowed) - own

    def _stands_apart(self, term: Term) -> bool:
        """Whether the term is a function, a subtest, or a block whose calls are there to be seen failing."""
        if term.kind == "with_statement":
            heads = (word for each in term.children if each.kind == "with_clause" for word in each.words)
            return any(map(tables.EXPECTS_FAILURE.fullmatch, heads))
        if term.kind == "try":
            return any(map(tables.is_assertion, term.walk()))
        return is_function(term) or bool(self.dialect.test_name(term))

    def _is_passive(self, call: Term, own: set[str]) -> bool:
        """Whether a call whose result is not used checks something, writes to a log, or works on a new object."""
        path = call.path
        if path[0] in own or LOG.fullmatch(path[-1]) or self.dialect.test_name(call):
            return True
        is_like_last = path[-1:] == self._last_call[-1:] and not effects.MUTATOR.fullmatch(path[-1])
        is_type_test = any(each.text == "@ts-expect-error" for each in call.decorators)
        return tables.is_check(call) or is_like_last or is_type_test

    @cached_property
    def _last_call(self) -> tuple[str, ...]:
        """What the test's last statement calls. A call that nothing follows is there to check something."""
        last = [NOTHING, *self.pairs.values()][-1]
        return last.path if last.kind == "call" and self.place.is_last else ()

    @cached_property
    def _old_objects(self) -> set[str]:
        return names.variables(self.place.test, self.dialect) | {"self", "this"}


def _set_before_use(statement: Term, dialect: Dialect) -> set[str]:
    """Returns the names to which the statement gives a value before it reads them."""
    found = set()
    for term in statement.walk(is_function):
        # An assignment in a branch may not happen, but a variable that is declared there is used only there.
        block = term.up
        is_certain = term is statement or (block.up is statement and statement.kind in ("try", "with_statement"))
        if is_certain or term.kind == "loop" or (term.kind == "declare" and dialect.language != "python"):
            found |= {
                name for name in _overwritten_by(term, loops=True) if statement.mentions[name][0].start >= term.start
            } - term["right"].words
    return found


def _overwritten_by(term: Term, *, loops: bool = False) -> set[str]:
    """Returns the names to which a plain assignment or declaration gives a value. With `loops`, a loop counts too."""
    is_binding = term.kind in ("declare", "assign") or (loops and term.kind == "loop")
    is_plain = is_binding and term["right"] and term["operator"].text in ("", "=", "of", "in")
    if not is_plain or any(each.kind in ("member", "index") for each in term["left"].walk()):
        return set()
    return set(names.in_pattern(term["left"]))
