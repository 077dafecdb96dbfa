"""What is wrong with a definition, and where."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from loops.errors import Invalid

# The way to a value in the front matter, such as ("checks", 0, "run").
Place = tuple[str | int, ...]

MAX_MISTAKES = 100


@dataclass(frozen=True)
class Mistake:
    line: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


class DefinitionError(Invalid):
    """The mistakes of one file, in the order of their lines."""

    def __init__(self, problems: Iterable[Mistake]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda mistake: mistake.line or 0)
        if len(self.problems) > MAX_MISTAKES:
            self.problems[MAX_MISTAKES:] = [Mistake(None, "further mistakes are not shown")]
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def quoted(value: object) -> str:
    """A user's text as a message shows it: short and on one line."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word[:64], list(known), n=1, cutoff=0)[0]
