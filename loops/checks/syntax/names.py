"""Works out which names a piece of code binds, and which it takes from the code around it."""

from collections.abc import Iterator

from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import Term, is_function


def in_pattern(pattern: Term) -> Iterator[str]:
    """Yields the names that a parameter list or the left side of a declaration binds."""

    def is_read(term: Term) -> bool:
        return term.kind in ("member", "index", "decorator") or term.role in ("type", "right", "default")

    return (term.text for term in pattern.walk(is_read) if term.kind == "name" and not is_read(term))


def declared_by(term: Term, dialect: Dialect) -> list[str]:
    """Returns the names that the term itself declares, without those in any block inside it."""
    if term.kind == "import":
        return [each.name for each in dialect.imports(term) if each.name not in ("", "*")]
    if term.kind in ("declare", "loop"):
        return [name for child in term.children if child.role == "left" for name in in_pattern(child) if name != "_"]
    if term.kind in ("function", "class") or term.kind in dialect.DEFINITIONS:
        return [term["name"].text] if term["name"].kind == "name" else []
    return []


def declared_in(term: Term, dialect: Dialect) -> list[str]:
    """Returns the names that a statement declares, without those inside its functions and classes."""
    inside = term.walk(lambda each: each.kind in ("function", "class"))
    return [name for each in inside for name in declared_by(each, dialect)]


def variables(term: Term, dialect: Dialect) -> set[str]:
    """Returns the names of all the variables, parameters and definitions at any depth. Imports are not among them."""
    found: set[str] = set()
    for each in term.walk():
        if each.role in ("parameters", "result"):
            found.update(in_pattern(each))
        elif each.kind != "import":
            found.update(declared_by(each, dialect))
    return found


def used_by(term: Term, dialect: Dialect) -> set[str]:
    """Returns the names that the term mentions, apart from the parameters and local variables of its functions."""
    if not is_function(term):
        inside = list(term.walk(lambda each: each.kind in ("function", "import")))
        found = {each.text for each in inside if each.kind == "name"}
        return found.union(*(used_by(each, dialect) for each in inside if is_function(each)))
    body = term["body"]
    free = used_by(body, dialect) - {*declared_in(body, dialect), *in_pattern(term["parameters"])}
    heads = (child for child in term.children if child.role not in ("body", "name"))
    return free.union(
        *(used_by(each, dialect) - set(in_pattern(each) if each.role == "parameters" else ()) for each in heads)
    )
