"""Judges the statements that are added to the body of an existing test."""

import re
from collections import Counter, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from loops.checks.syntax import effects, names, tables
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import NOTHING, Term, is_function

# Calls that end a test, or change how it runs or counts.
SKIP = re.compile(
    r"skip(Test)?|Skip(f|Now)?|importorskip|xfail|todo|pending|assum(e|ing)\w*|abort|done|Parallel|Goexit"
)
LOG = re.compile(r"print(ln|f)?|eprintln|dbg|log|Logf?|Helper|Print(ln|f)?|debug")
# Around code that is expected to fail, any added statement could be the one that fails.
EXPECTS_FAILURE = re.compile(
    r"raises|warns|suppress|xfail|expectedFailure|assert(Raises|Warns|Throws|ThatThrownBy)\w*|toThrow\w*|throws(Async)?"
    r"|rejects|fails|failing|should_panic|catch_unwind|Panics\w*"
)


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
            parent.kind == "try"
            and child.role == "body"
            and any("ca" in each.kind or "except" in each.kind for each in parent.children)
        )
        heads = (each for each in parent.walk(lambda each: each.kind == "block") if each.kind in ("name", "property"))
        expects = parent.kind not in ("if", "loop") and any(_expects_failure(each) for each in heads)
        return Place(self.test, is_last, self.expects_failure or is_caught or expects)


def _expects_failure(word: Term) -> bool:
    is_junit_4 = word.text == "expected" and word.role == "key" and word.up.up.up.kind == "decorator"
    return is_junit_4 or bool(EXPECTS_FAILURE.fullmatch(word.text))


def align(old: list[Term], new: list[Term], dialect: Dialect) -> dict[Term, Term] | None:
    """Maps the new form of each old statement to the old one, in order. Returns None if one has no new form."""
    left = Counter(term.key for term in old)
    same: dict[bytes, deque[int]] = {}
    alike: dict[object, deque[int]] = {}
    for position, term in enumerate(new):
        same.setdefault(term.key, deque()).append(position)
        if term.key not in left:
            alike.setdefault(shape(term, dialect), deque()).append(position)
    pairs, cursor = {}, 0
    for term in old:
        exact, similar = same.get(term.key, deque()), alike.get(shape(term, dialect), deque())
        for positions in (exact, similar):
            while positions and positions[0] < cursor:
                positions.popleft()
        choices = [exact[0]] if len(exact) >= left[term.key] else [each[0] for each in (exact, similar) if each]
        if not choices:
            return None
        left[term.key] -= 1
        pairs[new[min(choices)]] = term
        cursor = min(choices) + 1
    return pairs


def shape(term: Term, dialect: Dialect) -> tuple[str, ...]:
    """Returns what identifies a statement or a member while its content changes."""
    if name := dialect.test_name(term) or dialect.group_name(term):
        return term.kind, name
    if term.kind == "call":
        return term.kind, *term.path[:2]
    return term.kind, *names.declared_by(term, dialect), *term["receiver"].words


class Body:
    """Judges the additions to one block of a test. `pairs` maps each statement that is not new to its old form."""

    def __init__(self, dialect: Dialect, place: Place, pairs: Mapping[Term, Term], writers: Collection[str]) -> None:
        self.dialect, self.place, self.pairs = dialect, place, pairs
        # The file's new helpers that change something.
        self.writers = writers

    def fault(self, block: Term) -> str:
        """Says how an added statement can change what the old ones see or whether they run, or returns ""."""
        if self.place.expects_failure:
            return "gains a statement where a failure is expected"
        used = names.used_by(self.place.test, self.dialect)
        last_old = max((index for index, term in enumerate(block.children) if term in self.pairs), default=-1)
        rebinds = self._live_rebindings(block)
        own: set[str] = set()
        for index, term in enumerate(block.children):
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
        captured = {name for each in closures for name in names.used_by(each, self.dialect)}
        found = {}
        for term in reversed(block.children):
            if old := self.pairs.get(term):
                if overwritten := _overwritten_by(old):
                    live -= overwritten
                    live |= old["right"].mentions.keys() | captured
                else:
                    live |= names.used_by(old, self.dialect) - self._private_to(old) | captured
            elif clash := live & self._bound_by(term):
                found[term] = min(clash)
        return found

    def _private_to(self, term: Term) -> set[str]:
        """Returns the names that a compound statement declares for itself, and does not take from above."""
        if self.dialect.language == "python" or term.kind not in ("if", "loop", "block", "try"):
            return set(names.in_pattern(term["left"])) - term["right"].words if term.kind == "loop" else set()
        first = {name: places[0] for name, places in term.mentions.items()}
        declares = (each for each in term.walk(is_function) if each.kind in ("declare", "loop"))
        return {
            name
            for each in declares
            for name in names.declared_by(each, self.dialect)
            if first.get(name, NOTHING).start >= each.start and name not in each["right"].words
        }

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
        return "SkipTest" in term.words or any(SKIP.fullmatch(path[-1]) or path == ("t", "end") for path in calls)

    def _created_by(self, term: Term, own: set[str]) -> set[str]:
        """Returns the names that the statement gives to new objects, as opposed to the test's old ones."""
        created = names.variables(term, self.dialect)
        for each in term.walk():
            if each.kind in ("declare", "assign", "loop"):
                right, bound = each["right"], set(names.in_pattern(each["left"]))
                is_alias = right.kind in ("name", "member", "index", "conversion") and right.path[0] not in {"", *own}
                created = created - bound if is_alias else created | bound
        return created

    def _only_observes(self, term: Term, own: set[str]) -> bool:
        """Whether the statement only asserts, or works on objects that the added statements made."""
        if term.kind in ("defer_statement", "go_statement") and term.path[0] not in own:
            return False
        if term.kind in ("global_statement", "nonlocal_statement", "decorator") or not term.words.isdisjoint(
            self.writers
        ):
            return False
        if any(
            target.path[0] not in own and (target.kind != "name" or write.kind == "call")
            for target, write in effects.writes(term)
        ):
            return False
        old_objects = names.variables(self.place.test, self.dialect) | {"self", "this"}
        if any(call.path[0] in old_objects - own and not tables.is_assertion(call) for call in effects.mutations(term)):
            return False

        def is_apart(each: Term) -> bool:
            is_expected_to_fail = each.kind == "try" or (
                each.kind == "with_statement"
                and each.children[1].words & {"raises", "assertRaises", "assertRaisesRegex"}
            )
            return bool(is_function(each) or self.dialect.test_name(each) or is_expected_to_fail)

        for each in term.walk(is_apart):
            call = each.children[-1] if each.kind.startswith("await") and each.children else each
            if each.up.kind == "block" and call.kind == "call" and not is_apart(call) and not _is_passive(call, own):
                return False
        return True


def _is_passive(call: Term, own: set[str]) -> bool:
    """Whether a call whose result is not used is an assertion, writes to a log, or works on a new object."""
    path = call.path
    is_helper = path[-1].lower().startswith("test")
    return tables.is_assertion(call) or is_helper or path[0] in own or bool(LOG.fullmatch(path[-1]))


def _overwritten_by(term: Term) -> set[str]:
    """Returns the names to which a plain assignment or declaration gives a value."""
    is_plain = term.kind in ("declare", "assign") and term["right"] and term["operator"].text in ("", "=")
    if not is_plain or any(each.kind in ("member", "index") for each in term["left"].walk()):
        return set()
    return set(names.in_pattern(term["left"]))
