"""Tests that live inside source files: doctests, and Rust's test modules."""

import re
from collections import Counter
from collections.abc import Generator, Iterator

EXAMPLE = re.compile(rb"^[ \t]*>>>.*(?:\n(?![ \t]*>>>)[ \t]*\S.*)*", re.MULTILINE)
RUST_TOKEN = re.compile(
    rb"""//[^\n]*|/\*.*?(?:\*/|\Z)|b?r(\#*)".*?(?:"\1|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)'|\w+|\S""", re.DOTALL
)
RUST_MARKS = (b"# [ cfg ( test ) ]".split(), b"# [ test ]".split())
OPENING, CLOSING = (b"{", b"(", b"["), (b"}", b")", b"]")


def tests_in(path: str, text: bytes, *, doctests: bool) -> Counter[bytes]:
    """Counts each doctest example or Rust test item in the file, with its whitespace normalised.

    Python's doctests count only if `doctests` says that the checks run them.
    """
    if path.endswith(".rs"):
        return Counter([*_rust_examples(text), *_rust_tests(text)])
    if path.endswith(".py") and doctests:
        return Counter(b" ".join(re.split(b"\"\"\"|'''", each)[0].split()) for each in EXAMPLE.findall(text))
    return Counter()


def _rust_examples(text: bytes) -> Iterator[bytes]:
    comments = b"\n".join(re.findall(rb"(?m)^[ \t]*//[/!](.*)", text))
    blocks = comments.split(b"```")[1::2]
    return (b" ".join(block.split()) for block in blocks if not block.startswith((b"text", b"ignore")))


def _rust_tests(text: bytes) -> Iterator[bytes]:
    """Yields each item that is marked as test code. A module counts item by item, so that it can gain tests."""
    found = RUST_TOKEN.finditer(text) if b"test" in text else ()
    tokens = [each[0] for each in found if not each[0].startswith((b"//", b"/*"))]
    position = 0
    while position < len(tokens):
        if tokens[position] == b"#" and any(tokens[position : position + len(mark)] == mark for mark in RUST_MARKS):
            position = yield from _rust_item(tokens, position)
        else:
            position += 1


def _rust_item(tokens: list[bytes], start: int) -> Generator[bytes, None, int]:
    """Yields the item, or those in it if it is a module. Returns where it ends."""
    item: list[bytes] = []
    depth = modules = 0
    for position in range(start, len(tokens)):
        token = tokens[position]
        if depth == 0 and token == b"{" and item[-2:-1] == [b"mod"]:
            modules += 1
            item = []
            continue
        if depth == 0 and token == b"}":
            modules -= 1
            item = []
        else:
            if token in CLOSING and item[-1:] == [b","]:
                item.pop()
            item.append(token)
            if token in OPENING:
                depth += 1
            elif token in CLOSING:
                depth -= 1
            if depth or token not in (b"}", b";"):
                continue
            if item != [b";"] and (b"fn" in item or b"use" not in item):
                yield b" ".join(item)
            item = []
        if modules <= 0:
            return position + 1
    return len(tokens)
