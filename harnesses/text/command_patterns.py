"""Matches `deny_commands` against every command in a line of shell.

It catches an agent's mistakes, but not a command that was disguised on purpose.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise

from harnesses.text.shell_commands import COMMENT, LEADING, SCRIPT_OPTION, SHELL, simple_commands

MAX_LENGTH = 1024 * 1024
MAX_DEPTH = 4
# How far into a wrapper's arguments, or past a program's own options, the command proper may begin.
MAX_SKIPPED = 12

# The text that the parser skips: comments and redirections. A redirection's opening quote is skipped too, so that the
# commands in `> "$(a; b)"` and `<<< 'a; b'` are seen.
SKIPPED = rf"{COMMENT}|\d?[<>]++&?[ \t]*+[^\s;&|()`]*+"
SUBSTITUTION = re.compile(r"\$\(|`")
WRAPPERS = re.compile(
    r"sudo|doas|env|exec|command|time|timeout|nice|nohup|setsid|stdbuf|watch|xargs|find"
    r"|npx|pnpm|yarn|bunx|uv|uvx|poetry|pipenv|pdm|bundle"
)
SHELLS = re.compile(rf"{SHELL.pattern}|fish")
HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*+(?P<quote>['"\\]?)(?P<end>[\w-]++)""")


class Unreadable(ValueError):
    """The line is too long or nests too deeply, so it cannot be matched."""


def first_match(patterns: list[str], line: str) -> str | None:
    """Returns the first pattern that a command in the line matches, or None. Raises Unreadable.

    The patterns `kubectl *` and `kubectl` are equivalent: both match the program with or without arguments.
    """
    if len(line) > MAX_LENGTH:
        raise Unreadable(f"The command is longer than {MAX_LENGTH:,} characters.")
    commands = set(_commands(line, 0))
    for pattern in patterns:
        glob = " ".join(pattern.split()).replace("[", "[[]")
        if any(fnmatchcase(each, form) for form in {f"{glob} *", glob, glob.removesuffix(" *")} for each in commands):
            return pattern
    return None


def _commands(line: str, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise Unreadable(f"The command nests shells more than {MAX_DEPTH} deep.")
    line = "\n".join(_without_here_documents(line))
    yield " ".join(line.split())
    for command in simple_commands(line, skip=SKIPPED):
        named = dropwhile(lambda word: LEADING.fullmatch(word.source), command.words)
        if words := [text for word in named if (text := word.text).strip()]:
            yield from _forms(words, depth)
        for part in (part for word in command.words for part in word.double_quoted):
            if start := SUBSTITUTION.search(part):
                yield from _commands(part[start.end() :], depth + 1)


def _without_here_documents(script: str) -> Iterator[str]:
    """Yields the script's lines without the text of here-documents.

    A document is kept if a shell reads it. In an unquoted one, the lines with a substitution are kept.
    """
    lines = iter(script.split("\n"))
    for line in lines:
        yield line
        if (found := HERE_DOCUMENT.search(line)) and not any(map(SHELLS.fullmatch, re.findall(r"[\w.-]+", line))):
            body: list[str] = []
            for text in lines:
                if text.strip() == found["end"]:
                    body = [each for each in body if not found["quote"] and SUBSTITUTION.search(each)]
                    break
                body.append(text)
            yield from body


def _forms(words: list[str], depth: int) -> Iterator[str]:
    """Yields the spellings of one command that patterns are matched against.

    These are the command as written, the command without its program's folder or leading options, and any command that
    it runs in turn.
    """
    for start in _starts(words):
        path, *rest = words[start:]
        program = path.rpartition("/")[2]
        yield " ".join([path, *rest])
        for skipped in range(min(len(rest), MAX_SKIPPED) + 1):
            if skipped and not any(word.startswith("-") for word in rest[max(0, skipped - 2) : skipped]):
                break
            yield " ".join([program, *rest[skipped:]])
        if program == "eval":
            yield from _commands(" ".join(rest), depth + 1)
        elif (script := _script_of([program, *rest])) is not None:
            yield from _commands(script, depth + 1)
            return


def _starts(words: list[str]) -> list[int]:
    """Returns the indexes of the words that may be a program's name. A wrapper such as `sudo` has several."""
    first = words[0].rpartition("/")[2]
    if first == "find":
        return [0, *(index for index, word in enumerate(words[:-1], 1) if word in ("-exec", "-execdir"))][:MAX_SKIPPED]
    is_wrapper = WRAPPERS.fullmatch(first) and words[:2] not in (["command", "-v"], ["command", "-V"])
    return list(range(min(len(words), MAX_SKIPPED) if is_wrapper else 1))


def _script_of(words: list[str]) -> str | None:
    """The script in a command such as `bash -lc SCRIPT`."""
    if words and SHELLS.fullmatch(words[0].rpartition("/")[2]):
        for option, script in pairwise(words[1:MAX_SKIPPED]):
            if SCRIPT_OPTION.fullmatch(option[:20]):
                return script
    return None


def unwrapped(line: str) -> str:
    """Returns SCRIPT if the line is only a call such as `bash -lc SCRIPT`, or else the line itself."""
    command = next(simple_commands(line[:MAX_LENGTH]))
    if len(command.words) != 3 or command.redirections or len(line) > MAX_LENGTH:
        return line
    if command.terminator or line[command.words[-1].end :].strip():
        return line
    return _script_of([word.text for word in command.words]) or line
