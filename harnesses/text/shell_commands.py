"""Splits shell text into simple commands, in linear time. It accepts any text, and runs and expands nothing.

The result is flat: a subshell or an unquoted substitution ends one command and starts another, and the lines of a
here-document are read as commands. Quoted text stays inside its word.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

SHELL = re.compile(r"(ba|z|da|k)?sh")
# The option that makes a shell run its argument, such as `-c` or `-lc`.
SCRIPT_OPTION = re.compile(r"-(?=[a-z]*c)[a-z]+")
# The keywords and assignments that can stand before a program's name.
LEADING = re.compile(r"if|then|else|elif|do|while|until|[!{]|\w+=.*", re.DOTALL)
COMMENT = r"\#[^\n]*+"

_QUOTED = re.compile(r"""'(?P<single>[^']*+)'|"(?P<double>(?:[^"\\]|\\.)*+)"|\\(?P<escaped>.)""", re.DOTALL)
# The outer repeats are not possessive, because before Python 3.11.5 those keep the characters of a failed last try.
_TOKENS = rf"""
      \\\n
    | (?P<terminator>(?:[;&|()`\n]|\$\()+)
    | (?P<redirection>\d?[<>]++&?)
    | (?P<word>(?:{_QUOTED.pattern}|\$(?!\()|[^\s;&|()`<>$\\])+)
"""
_FLAGS = re.VERBOSE | re.DOTALL | re.ASCII


class Word(NamedTuple):
    """A word as it is written, and its offset in the script."""

    source: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.source)

    @property
    def text(self) -> str:
        """The word without its quotes and escapes. A quote that never closes is an ordinary character."""
        return _QUOTED.sub(_unquoted, self.source)

    @property
    def has_open_quote(self) -> bool:
        return bool(re.search("['\"]", _QUOTED.sub("", self.source)))

    @property
    def double_quoted(self) -> list[str]:
        """The parts between double quotes, where a shell still runs substitutions."""
        return [found["double"] for found in _QUOTED.finditer(self.source) if found["double"]]


class Command(NamedTuple):
    """A simple command. It has no words if the line is blank or holds only redirections."""

    words: list[Word]
    # Each operator, such as `2>` or `<<<`, with its target.
    redirections: list[tuple[str, Word]]
    # The operators that directly follow the command, such as `&&`, `|` or `);`. It is empty at the end of the script.
    terminator: str

    @property
    def targets(self) -> list[Word]:
        return [target for _, target in self.redirections]


def simple_commands(script: str, *, skip: str = COMMENT) -> Iterator[Command]:
    """Yields the script's commands in order. `skip` is a pattern for the text to pass over between words."""
    words: list[Word] = []
    redirections: list[tuple[str, Word]] = []
    operator = ""
    for token in re.finditer(f"{skip}|{_TOKENS}" if skip else _TOKENS, script, _FLAGS):
        if token["terminator"]:
            yield Command(words, redirections, token[0])
            words, redirections, operator = [], [], ""
        elif token["redirection"]:
            operator = token[0]
        elif token["word"] and operator:
            redirections.append((operator, Word(token[0], token.start())))
            operator = ""
        elif token["word"]:
            words.append(Word(token[0], token.start()))
    yield Command(words, redirections, "")


def _unquoted(found: re.Match[str]) -> str:
    single, double, escaped = found.groups(default="")
    return single + re.sub(r'\\(["\\$`])', r"\1", double) + escaped.strip("\n")
