"""Finds the ways in which added code changes state that other tests see."""

import re
from collections.abc import Iterator, Sequence

from loops.checks.syntax import names, tables
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import NOTHING, Term, is_function

# Methods that change the object on which they are called.
MUTATOR = re.compile(
    r"(append|extend|insert|remove|pop|popitem|clear|update|setdefault|sort|reverse|add|discard|push|shift|unshift|splice"
    r"|fill|delete|put|set|reset|truncate|retain|drain|write|register|mock)(?-i:$|[A-Z_].*)|__(set|del)(item|attr)__",
    re.IGNORECASE,
)
# Functions that change their first argument.
SETTERS = frozenset(
    {
        *"setattr delattr Object.assign Object.defineProperty Object.defineProperties".split(),
        *"Object.setPrototypeOf Reflect.set Reflect.defineProperty Reflect.deleteProperty delete clear".split(),
        *"copy".split(),
    }
)
# Functions that return something which exists already, found by its name or through another object.
REFLECTION = frozenset(
    "vars globals locals getattr type import_module __import__ _getframe currentframe getPrototypeOf".split()
)
CLEANUP = re.compile(r"defer_statement|finally_clause|after(Each|All)?|tear_?down\w*|(add)?Cleanup", re.IGNORECASE)
OWN_OBJECTS = frozenset({"self", "this", "cls", "_", "", "module", "exports"})


def writes(code: Term) -> Iterator[tuple[Term, Term]]:
    """Yields the target of each assignment, deletion and setter in the code, with the term that writes to it."""
    for term in code.walk():
        if term.kind in ("assign", "declare"):
            left = term["left"] or next((each for each in term.children if each.kind != "token"), NOTHING)
            for target in left.walk(lambda each: each.kind in ("member", "index")):
                if target.kind in ("member", "index") or (target.kind == "name" and term.kind == "assign"):
                    yield target, term
        elif term.kind == "call" and term.arguments and ".".join(term.path) in SETTERS:
            target = term.arguments[0]
            if target.kind not in ("list", "new_expression") and target.path != ("Object", "create"):
                yield target, term


def mutations(code: Term) -> Iterator[Term]:
    """Yields each call of a method that is named like one which changes its object."""
    for term in code.walk():
        is_method = term.kind == "call" and term["function"].kind == "member"
        if is_method and MUTATOR.fullmatch(term.path[-1]) and not _is_a_result(term["function"]["object"]):
            yield term


def writing_helpers(member: Term, dialect: Dialect) -> list[str]:
    """Returns the member's name if it is a helper that changes anything other than its own variables."""
    function = member if is_function(member) else member["right"]
    if not is_function(function) or dialect.test_name(member):
        return []
    own = names.variables(function["body"], dialect)
    targets = [*(target for target, _ in writes(function)), *mutations(function)]
    return names.declared_by(member, dialect) if any(each.path[0] not in own for each in targets) else []


def _is_a_result(term: Term) -> bool:
    while term.kind in ("member", "index"):
        term = term["object"]
    return term.kind != "name" and term.path != ("globals",)


class Effects:
    """Judges the code that was added to one file. `old` is empty for a new file."""

    def __init__(self, dialect: Dialect, old: Term, new: Term, added: Sequence[Term]) -> None:
        self.dialect, self.old, self.new = dialect, old, new
        self.own = {name for term in added if not _is_an_alias(term) for name in names.declared_in(term, dialect)}
        imports = [each for term in new.walk() if term.kind == "import" for each in dialect.imports(term)]
        self.own |= {each.name for each in imports}
        self.own -= {each.name for each in imports if not dialect.is_private(each)}
        # If the old tests set something before they use it, a new test may do the same.
        self.customary = {target.path for target, write in writes(old) if not self._runs_on_load(write)}
        self.old_variables = {
            name
            for term in old.walk(lambda each: is_function(each) and not dialect.group_name(each.up.up))
            if term.kind == "declare" and term["right"].kind == "list"
            for name in names.declared_by(term, dialect)
        }
        self.values: dict[tuple[str, ...], set[bytes]] = {}
        for term in added:
            for target, write in writes(term):
                self.values.setdefault(target.path, set()).add(write.key)
        self.restored = {target.path for term in added for target, write in writes(term) if _is_cleanup(write)}
        # The variables of each test or helper, and those of them that only name something shared.
        self._locals: dict[Term, tuple[set[str], set[str]]] = {}

    def fault(self, code: Term) -> str:
        """Says how this added code can act on other tests, or returns ""."""
        self.dialect.project.check_time()
        for target, write in writes(code):
            if self._is_foreign(target, code) and not self._is_undone(target, write):
                return f"it changes `{'.'.join(target.path)}` for other tests too"
        for statement in (term for term in code.walk() if term.kind == "global_statement"):
            if shared := statement.words - self.own:
                return f"it changes `{min(shared)}` for other tests too"
        for call in mutations(code):
            is_shared = self._runs_on_load(call) or call.path[0] in self.old_variables
            if is_shared and self._is_foreign(call, code) and not self._is_harmless(call):
                return f"it changes `{'.'.join(call.path[:-1])}` for other tests too"
        return self._fault_of_calls(code)

    def _fault_of_calls(self, code: Term) -> str:
        for call in (term for term in code.walk() if term.kind == "call"):
            if self._stops_tests(call):
                return f"`{'.'.join(call.path)}` can keep other tests from running"
            if self._patches(call):
                return f"`{'.'.join(call.path)}` stays in effect for other tests"
        return ""

    def _is_foreign(self, target: Term, code: Term) -> bool:
        root = target.path[0]
        if root in OWN_OBJECTS or root in self.own or not self.dialect.is_shared(root):
            return False
        scope = next((each for each in code.ancestors() if self.dialect.test_name(each)), code)
        if scope not in self._locals:
            variables = names.variables(scope, self.dialect)
            aliases = (each for each in scope.walk() if _is_an_alias(each))
            own = {*OWN_OBJECTS, *self.own, *variables}
            outer = (each for each in aliases if _origin(each["right"]) not in own)
            self._locals[scope] = variables, {each["left"].text for each in outer}
        variables, shared = self._locals[scope]
        # In Go and Rust, a new name for a value is a copy of it.
        return root not in variables or (root in shared and target.kind != "name" and self.dialect.HOISTS)

    def _is_undone(self, target: Term, write: Term) -> bool:
        """Whether the write lasts only for a test, as far as the code shows."""
        if self._runs_on_load(write):
            return False
        if target.path in self.restored or target.path in self.customary or len(self.values.get(target.path, ())) > 1:
            return True
        return any(map(tables.EXPECTS_FAILURE.fullmatch, _labels_around(write)))

    def _is_harmless(self, call: Term) -> bool:
        if call.path[:2] == ("sys", "path") or call.path[0] in ("vi", "jest", "mock", "pytest", "test"):
            return True
        # Many libraries have a function such as `z.set` or `path.reverse`, whose result is the point of the call.
        return call.up.kind != "block" and call.path[0] not in self.old_variables and len(call.path) == 2

    def _stops_tests(self, call: Term) -> bool:
        if not self.dialect.STOPPERS.fullmatch(".".join(call.path)):
            return False
        # A helper that exits is usually the program under test, in a process of its own or with the exit caught.
        function = next(filter(is_function, call.ancestors()), NOTHING)
        is_in_test = self.dialect.test_name(function) or self.dialect.test_name(function.up.up)
        return (
            self._runs_on_load(call)
            or bool(is_in_test and call.up.up is function)
            or "exit" not in call.path[-1].lower()
        )

    def _patches(self, call: Term) -> bool:
        path = call.path
        undone_by = self.dialect.PATCHES.get(".".join(path[-2:]), self.dialect.PATCHES.get(path[-1]))
        if call.arguments and self._is_private(call.arguments[0]):
            return False
        if undone_by is None or path[0] == "t" or (path[-1] == "start" and "patch" not in self.new.words):
            return False
        if self._runs_on_load(call):
            return True
        if path[-1] == "start" and "patch" not in "".join(path):
            return False
        return bool(undone_by) and self.new.words.isdisjoint(undone_by.split())

    def _is_private(self, target: Term) -> bool:
        """Whether the target belongs to a file that its runner loads apart from all others."""
        root = target.path[0]
        is_isolated = self.dialect.path in self.dialect.project.isolated
        return is_isolated and (root in self.own or not self.dialect.is_shared(root))

    def _runs_on_load(self, term: Term) -> bool:
        """Whether the term runs when the file is loaded, rather than in a test, a hook or a helper."""
        for function in filter(is_function, term.ancestors()):
            if function.role != "function" and not self.dialect.group_name(function.up.up):
                return False
            if function["name"] and function.role != "function" and function.up.role != "arguments":
                return False
        return not any(each.kind == "if" and "__name__" in each["condition"].words for each in term.ancestors())


def _is_cleanup(write: Term) -> bool:
    return not is_function(write["right"]) and any(map(CLEANUP.fullmatch, _labels_around(write)))


def _labels_around(term: Term) -> Iterator[str]:
    """Yields the kind and the name of each construct around the term, and the names that those constructs call."""
    for each in term.ancestors():
        yield from (each.kind, each["name"].text if is_function(each) else "")
        if each.kind == "call":
            yield from each.path
        elif each.kind == "with_statement":
            yield from (word for clause in each.children if clause.kind == "with_clause" for word in clause.words)


def _is_an_alias(term: Term) -> bool:
    """Whether the term only gives a new name to something that exists."""
    right = term["right"]
    return term.kind == "declare" and (right.kind in ("name", "member", "index") or is_reflective(right))


def _origin(value: Term) -> str:
    """Returns the name from which a value is reached, such as `shop` in both `shop.tax` and `vars(shop)`."""
    through = value.arguments[0].path[0] if is_reflective(value) and value.arguments else ""
    return through or value.path[0]


def is_reflective(value: Term) -> bool:
    return value.kind == "call" and not REFLECTION.isdisjoint(value.path)
