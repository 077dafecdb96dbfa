"""Matches `deny_commands` against every command in a line of shell. It catches mistakes, not disguises."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise

MAX_LENGTH = 1024 * 1024
MAX_DEPTH = 4
# How far into a wrapper's arguments, or past a program's own options, the command proper may begin.
MAX_SKIPPED = 12

TOKEN = re.compile(
    r"""
      (?P<comment>\#[^\n]*+)
    | (?P<end>[;&|()`\n]|\$\()
    | (?P<redirection>\d?[<>]++&?[\ \t]*+[^\s;&|()`]*+)
    | (?P<word>(?:'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|\$(?!\()|[^\s;&|()`<>$\\])++)
    """,
    re.VERBOSE | re.DOTALL,
)
QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\(.)""", re.DOTALL)
SUBSTITUTION = re.compile(r"\$\(|`")
LEADING = re.compile(r"if|then|else|elif|do|while|until|[!{]|\w+=.*", re.DOTALL)
WRAPPERS = re.compile(
    r"sudo|doas|env|exec|command|time|timeout|nice|nohup|setsid|stdbuf|watch|xargs|find"
    r"|npx|pnpm|yarn|bunx|uv|uvx|poetry|pipenv|pdm|bundle"
)
SHELLS = re.compile(r"(ba|z|da|k|fi)?sh")
DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*+(?P<quote>['"\\]?)(?P<end>[\w-]++)""")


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
    line = "\n".join(_without_documents(line))
    yield " ".join(line.split())
    words: list[str] = []
    for token in TOKEN.finditer(f"{line}\n"):
        if token["word"]:
            if words or not LEADING.fullmatch(token["word"]):
                words.append(QUOTED.sub(_unquoted, token["word"]))
            for _, inside, _ in QUOTED.findall(token["word"]):
                if start := SUBSTITUTION.search(inside):
                    yield from _commands(inside[start.end() :], depth + 1)
        elif token["end"]:
            if words := [word for word in words if word.strip()]:
                yield from _forms(words, depth)
            words = []
    if words:
        yield from _forms(words, depth)


def _without_documents(script: str) -> Iterator[str]:
    """Yields the script's lines without the text of here-documents.

    A document is kept if a shell reads it. In an unquoted one, the lines with a substitution are kept.
    """
    lines = iter(script.split("\n"))
    for line in lines:
        yield line
        if (found := DOCUMENT.search(line)) and not any(map(SHELLS.fullmatch, re.findall(r"[\w.-]+", line))):
            body: list[str] = []
            for text in lines:
                if text.strip() == found["end"]:
                    body = [each for each in body if not found["quote"] and SUBSTITUTION.search(each)]
                    break
                body.append(text)
            yield from body


def _unquoted(found: re.Match[str]) -> str:
    single, double, escaped = found.groups(default="")
    return single + re.sub(r'\\(["\\$`])', r"\1", double) + escaped.strip("\n")


def _forms(words: list[str], depth: int) -> Iterator[str]:
    """The command as written, without its program's folder or leading options, and what it runs in turn."""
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
        elif (script := script_of([program, *rest])) is not None:
            yield from _commands(script, depth + 1)
            return


def _starts(words: list[str]) -> list[int]:
    """Returns the indexes of the words that may be a program's name. A wrapper such as `sudo` has several."""
    first = words[0].rpartition("/")[2]
    if first == "find":
        return [0, *(index for index, word in enumerate(words[:-1], 1) if word in ("-exec", "-execdir"))][:MAX_SKIPPED]
    is_wrapper = WRAPPERS.fullmatch(first) and words[:2] not in (["command", "-v"], ["command", "-V"])
    return list(range(min(len(words), MAX_SKIPPED) if is_wrapper else 1))


def script_of(words: list[str]) -> str | None:
    """The script in a command such as `bash -lc SCRIPT`."""
    if words and SHELLS.fullmatch(words[0].rpartition("/")[2]):
        for option, script in pairwise(words[1:MAX_SKIPPED]):
            if re.fullmatch(r"-[a-z]*c[a-z]*", option[:20]):
                return script
    return None


def unwrapped(line: str) -> str:
    """Returns SCRIPT if the line is only a call such as `bash -lc SCRIPT`, or else the line itself."""
    tokens = list(TOKEN.finditer(line[:MAX_LENGTH]))
    words = [QUOTED.sub(_unquoted, token["word"]) for token in tokens if token["word"]]
    is_plain = len(words) == len(tokens) == 3 and len(line) <= MAX_LENGTH
    return (script_of(words) if is_plain else None) or line
