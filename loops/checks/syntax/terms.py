"""A syntax tree without comments and layout, in which the same construct has the same kind in every language.

The shared kinds are `name`, `property`, `string`, `member`, `index`, `call`, `list`, `pair`, `assign`, `declare`,
`function`, `class`, `block`, `loop`, `if`, `try`, `exit`, `import` and `decorator`. Any other keeps its grammar's name.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(eq=False)
class Term:
    """One node. `role` is its place in its parent, such as `body` or `left`. `start` and `end` are byte offsets."""

    kind: str
    text: str = ""
    children: list[Term] = field(default_factory=list)
    role: str = ""
    start: int = 0
    end: int = 0
    parent: Term | None = field(default=None, repr=False)
    # Two terms have the same key if they differ only in comments and layout. `seal` sets it.
    key: bytes = b""

    def __getitem__(self, role: str) -> Term:
        """Returns the first child with this role, or an empty term, which is false."""
        return next((child for child in self.children if child.role == role), NOTHING)

    def __bool__(self) -> bool:
        return bool(self.kind)

    def playing(self, role: str) -> Term:
        """Sets the term's role, and returns the term."""
        self.role = role
        return self

    def seal(self) -> None:
        """Sets the keys and parents in the finished tree."""
        digest = hashlib.blake2b(f"{self.kind} {len(self.text)} {self.text}".encode(), digest_size=16)
        for child in self.children:
            child.parent = self
            child.seal()
            digest.update(child.role.encode() + child.key)
        self.key = digest.digest()

    def walk(self, skip: Callable[[Term], bool] | None = None) -> Iterator[Term]:
        """Yields the term and all below it in source order. A term that `skip` accepts is yielded but not entered."""
        stack = [self]
        while stack:
            term = stack.pop()
            yield term
            if term.children and not (skip and skip(term)):
                stack += term.children[::-1]

    def ancestors(self) -> Iterator[Term]:
        term = self.parent
        while term is not None:
            yield term
            term = term.parent

    @property
    def up(self) -> Term:
        return self.parent or NOTHING

    @property
    def file(self) -> Term:
        """The root of the term's tree."""
        return [self, *self.ancestors()][-1]

    @property
    def decorators(self) -> list[Term]:
        return [child for child in self.children if child.kind == "decorator"]

    @property
    def arguments(self) -> list[Term]:
        """The arguments of a call or a decorator."""
        return self["arguments"].children

    @cached_property
    def path(self) -> tuple[str, ...]:
        """The names along a chain of members, indexes and calls. `a.b(c)[0].d` gives a, b and d."""
        names: list[str] = []
        term = self
        while term.children:
            if term.kind == "member":
                names.append(term["property"].text)
            term = (
                term["function"]
                or term["object"]
                or next((each for each in term.children if each.children or each.kind == "name"), NOTHING)
            )
        return (term.text if term.kind == "name" else "", *reversed(names))

    @cached_property
    def words(self) -> frozenset[str]:
        """All the names and properties in the term."""
        return frozenset(term.text for term in self.walk() if term.kind in ("name", "property"))

    @cached_property
    def leaves(self) -> frozenset[str]:
        """All the names, properties and literals in the term."""
        return frozenset(term.text for term in self.walk() if term.text and term.kind != "token")

    @cached_property
    def mentions(self) -> dict[str, list[Term]]:
        """The places where each name occurs in the term."""
        places: dict[str, list[Term]] = {}
        for term in self.walk():
            if term.kind == "name":
                places.setdefault(term.text, []).append(term)
        return places


NOTHING = Term("")


def is_function(term: Term) -> bool:
    return term.kind == "function"


def joined(kind: str, *children: Term) -> Term:
    """Returns a new term that spans these children."""
    return Term(kind, "", list(children), start=children[0].start, end=children[-1].end)


def unquoted(text: str) -> str:
    """Returns the content of a string literal without the backslashes that only escape a quote."""
    return re.sub(r"""\\(["'`])|(\\.)""", lambda found: found[1] or found[2], text, flags=re.DOTALL)
