"""Recognises tables of test cases, and the assertions that make a loop over one a test."""

import re

from loops.checks.syntax import names
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import NOTHING, Term, is_function

ASSERTION = re.compile(
    r"_?(debug_|prop_)?(assert|expect|verify|check|should|must|ensure)|fail|panic$|unreachable$", re.I
)
# Calls on the object that Go, AVA or tape hands to a test.
REPORT = re.compile(
    r"(Error|Fatal)f?|Fail(Now)?|is|not|ok|true|false|truthy|falsy|like|snapshot|same|match|\w*([eE]qual|[rR]egex|Ok)s?"
    r"|(notT|t)hrows(Async)?"
)
# Words that mark the code beside them as expected to fail.
EXPECTS_FAILURE = re.compile(
    r"raises|warns|suppress|xfail|expectedFailure|assert(Raises|Warns|Throws|ThatThrownBy)\w*|toThrow\w*|throws(Async)?"
    r"|rejects|fails|failing|should_panic|catch_unwind|Panics\w*"
)
# A name that occurs more often than this is not followed to the end.
MAX_USES = 100
# Calls that hand on each element of a list.
PASS_THROUGH = frozenset(
    {
        *"items values entries keys enumerate sorted reversed list tuple product iter into_iter iter_mut".split(),
        *"copied cloned stream entrySet".split(),
    }
)


def is_assertion(term: Term) -> bool:
    """Whether the term is an assertion, or a call that reports a failure."""
    if term.kind in ("assert_statement", "raise_statement", "throw_statement"):
        return True
    if term.kind != "call":
        return False
    path = term.path
    if len(path) > 1 and (path[0] == "require" or (path[0] in ("t", "b", "tb", "f") and REPORT.fullmatch(path[1]))):
        return True
    return any(map(ASSERTION.match, path))


def is_check(term: Term) -> bool:
    """Whether the term is an assertion, or calls a helper that makes one."""
    if term.kind != "call" or is_assertion(term):
        return is_assertion(term)
    # In Go, a helper that is handed `t` reports through it, and `f.Add` gives a fuzz test a case.
    if term.path[-1].lower().startswith("test") or term.path == ("f", "Add"):
        return True
    if term.arguments and term.arguments[0].text == "t":
        return not re.match(r"set|stub|mock|patch|skip|init|reset", term.path[-1], re.IGNORECASE)
    return any(map(ASSERTION.match, _definition(term).words))


def _definition(call: Term) -> Term:
    """Returns the function or macro of the same file that is called, or an empty term."""
    *owner, name = call.path
    places = call.file.mentions.get(name, []) if owner in ([], ["self"], ["this"]) else []
    for place in places[:MAX_USES]:
        if place.role == "name" or (place.role == "left" and is_function(place.up["right"])):
            return place.up["right"] or place.up
    return NOTHING


def early_exit(code: Term) -> Term | None:
    """Returns a `return`, `break` or `continue` of the code itself, unless it only follows a reported failure."""
    for term in code.walk(is_function):
        if term.kind == "exit" and not _follows_failure(term):
            return term
    return None


def _follows_failure(term: Term) -> bool:
    first = term.up.children[0]
    return term.up.kind == "block" and first.kind == "call" and first.path in (("t", "Errorf"), ("t", "Error"))


def is_table(term: Term, dialect: Dialect) -> bool:
    """Whether each element of this list is run as a case, and the list is used for nothing else."""
    return _is_run(term, dialect, hops=3)


def uses_of(declaration: Term) -> list[Term]:
    """Returns the other places in a variable's scope where its name occurs."""
    name = declaration["left"]
    scope = next(each for each in declaration.ancestors() if each.kind == "block")
    return [each for each in scope.mentions.get(name.text, []) if each.role != "left" or each.up.kind == "loop"]


def _is_run(term: Term, dialect: Dialect, hops: int) -> bool:
    """`hops` is the number of variables that the list may still be followed through."""
    parent = term.up
    if dialect.runs_cases(term):
        return True
    if parent.kind == "loop":
        return term.role == "right" and _checks_each(parent["body"], dialect)
    if parent.kind in ("declare", "assign") and term.role == "right":
        return parent["left"].kind == "name" and _are_run(uses_of(parent), dialect, hops)
    if parent.kind == "member" and parent.up.kind == "call":
        method = parent["property"].text
        if method in ("forEach", "for_each", "map"):
            return any(_checks_each(each["body"], dialect) for each in parent.up.arguments)
        return method in PASS_THROUGH and _is_run(parent.up, dialect, hops)
    if parent.role == "arguments" and parent.up.kind == "call":
        if parent.up.path[-1] in PASS_THROUGH:
            return _is_run(parent.up, dialect, hops)
        helper = _definition(parent.up)
        parameters = helper["parameters"].children[parent.children.index(term) :]
        name = next(names.in_pattern(parameters[0]), "") if parameters else ""
        return _are_run(helper["body"].mentions.get(name, []), dialect, hops)
    if parent.kind in ("spread_element", "list_splat"):
        return parent.up.kind == "list" and _is_run(parent.up, dialect, hops)
    return parent.kind == "conversion" and _is_run(parent, dialect, hops)


def _are_run(uses: list[Term], dialect: Dialect, hops: int) -> bool:
    """Whether all these uses of a variable run its elements as cases."""
    dialect.project.check_time()
    uses = [each for each in uses if not _only_looks_up(each)]
    return bool(hops and 0 < len(uses) <= MAX_USES) and all(_is_run(each, dialect, hops - 1) for each in uses)


def _only_looks_up(use: Term) -> bool:
    """Whether the use is that of a loop which counts through the list: `cases[i]`."""
    return (
        use.up.kind == "index" and use.role == "object" and use.up.children[-1].kind == "name" and use.up.role != "left"
    )


def _checks_each(body: Term, dialect: Dialect) -> bool:
    """Whether the loop's body checks something, and no case can keep it from reaching the next."""
    stop = early_exit(body)
    if stop and body.up.kind == "loop" and "continue" not in (each.text for each in stop.walk()):
        return False
    return any(is_check(each) or dialect.test_name(each) for each in body.walk())


def added_cases(old: Term, new: Term) -> list[Term] | None:
    """Returns the cases that the new table adds, or None if it drops, alters or overrides an old one."""
    remaining: dict[bytes, int] = {}
    for case in old.children:
        remaining[case.key] = remaining.get(case.key, 0) + 1
    added = []
    for case in new.children:
        if remaining.get(case.key):
            remaining[case.key] -= 1
        else:
            added.append(case)
    keys = {case.children[0].text or case.children[0].key for case in old.children if case.kind == "pair"}
    for case in added:
        overrides = case.kind == "pair" and (case.children[0].text or case.children[0].key) in keys
        if overrides or (keys and case.kind != "pair"):
            return None
    return None if any(remaining.values()) else added
