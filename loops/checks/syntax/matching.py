"""Finds the new form of each old member or statement."""

from collections import Counter, deque

from loops.checks.syntax import names
from loops.checks.syntax.dialect import Dialect
from loops.checks.syntax.terms import Term

Pairs = list[tuple[Term, Term]]


def pair_members(old: Term, new: Term, dialect: Dialect) -> tuple[Pairs, list[Term], list[Term]]:
    """Returns the members that are in both blocks, the removed ones and the added ones. Imports are left out."""
    before, after = ([each for each in block.children if each.kind != "import"] for block in (old, new))
    partners: dict[Term, Term] = {}
    for identity in (lambda term: term.key, lambda term: shape(term, dialect)):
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


def is_reordered(pairs: Pairs, dialect: Dialect) -> bool:
    """Whether members whose order matters have changed places: statements, and two definitions of one name."""
    if not dialect.HOISTS:
        return False
    counts = Counter(name for old, _ in pairs for name in names.declared_by(old, dialect))
    starts = [
        new.start
        for old, new in pairs
        if any(counts[name] > 1 for name in names.declared_by(old, dialect))
        or (old.kind in ("assign", "call", "if") and not dialect.holds_tests(old) and not dialect.group_name(old))
    ]
    return starts != sorted(starts)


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
    if term.kind == "declare" and term["left"].kind == "object_pattern":
        return term.kind, term["right"].key.hex()
    return term.kind, *names.declared_by(term, dialect), *sorted(term["receiver"].words)
