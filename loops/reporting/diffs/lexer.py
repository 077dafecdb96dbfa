"""A program that splits source code into tokens with Pygments. It imports nothing of Looptower's, so it starts quickly.

A lexer's regular expressions can run for ever on hostile text. Only a signal can interrupt one, and Python handles
signals only in the main thread, so the lexers run in this separate process.

Standard input is a JSON list of [lexer names, text, number of lines wanted]. For each entry it prints a line of JSON:
the [length, class] of each token, for each line that it got through.
"""

import contextlib
import json
import signal
import sys
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType

CPU_SECONDS_PER_TEXT = 1.0
# A token type that is not listed gets the class of its nearest listed ancestor in Pygments' hierarchy.
CSS_CLASSES = {
    Token: "",
    Token.Comment: "syntax-comment",
    Token.Comment.Preproc: "syntax-keyword",
    Token.Comment.PreprocFile: "syntax-string",
    Token.Keyword: "syntax-keyword",
    Token.Keyword.Constant: "syntax-constant",
    Token.Keyword.Type: "syntax-constant",
    Token.Operator.Word: "syntax-keyword",
    Token.String: "syntax-string",
    Token.String.Escape: "syntax-constant",
    Token.String.Interpol: "syntax-constant",
    Token.Number: "syntax-constant",
    Token.Name.Builtin: "syntax-constant",
    Token.Name.Constant: "syntax-constant",
    Token.Name.Attribute: "syntax-name",
    Token.Name.Class: "syntax-name",
    Token.Name.Decorator: "syntax-name",
    Token.Name.Exception: "syntax-name",
    Token.Name.Function: "syntax-name",
    Token.Name.Tag: "syntax-name",
    Token.Generic.Heading: "syntax-name",
    Token.Generic.Subheading: "syntax-name",
}

Tokens = list[tuple[int, str]]


def main() -> None:
    signal.signal(signal.SIGVTALRM, _interrupt)
    for names, text, wanted in json.load(sys.stdin):
        lines: list[Tokens] = []
        # Whether a lexer runs out of time or fails, the lines that it finished keep their colours.
        with contextlib.suppress(Exception):
            lexer = _choose_lexer(tuple(names))
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_PER_TEXT, 0.05)
            try:
                _read_lines(lexer, text, wanted, lines)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        print(json.dumps(lines, separators=(",", ":")), flush=True)


def _interrupt(*_: object) -> None:
    raise TimeoutError


@cache
def _choose_lexer(names: tuple[str, ...]) -> Lexer:
    """Returns the lexer with the highest priority. In a tie the shortest name wins, as the most general lexer's."""
    return max(map(get_lexer_by_name, names), key=lambda lexer: (lexer.priority, -len(lexer.name)))


@cache
def _class_for(kind: _TokenType) -> str:
    return next(CSS_CLASSES[each] for each in reversed(kind.split()) if each in CSS_CLASSES)


def _read_lines(lexer: Lexer, text: str, wanted: int, lines: list[Tokens]) -> None:
    """Appends each line's tokens to `lines`. The lexer sees the whole text, since a token may end far below."""
    tokens: Tokens = []
    at = 0
    # Unlike `get_tokens`, this leaves carriage returns and blank lines alone.
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        if len(lines) >= wanted or not text.startswith(value, at):
            return
        at += len(value)
        name = _class_for(kind)
        for number, part in enumerate(value.split("\n")):
            if number:
                lines.append(tokens)
                tokens = []
            if tokens and tokens[-1][1] == name:
                tokens[-1] = (tokens[-1][0] + len(part), name)
            elif part:
                tokens.append((len(part), name))


if __name__ == "__main__":
    main()
