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
    """Each example or piece of test code, without its layout. `doctests` says whether Python's are run."""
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
    """A test module counts item by item, so that a test or an import can be added to it."""
    found = RUST_TOKEN.finditer(text) if b"test" in text else ()
    tokens = [each[0] for each in found if not each[0].startswith((b"//", b"/*"))]
    at = 0
    while at < len(tokens):
        if tokens[at] == b"#" and any(tokens[at : at + len(mark)] == mark for mark in RUST_MARKS):
            at = yield from _rust_item(tokens, at)
        else:
            at += 1


def _rust_item(tokens: list[bytes], start: int) -> Generator[bytes, None, int]:
    """Yields the item, or those in it if it is a module. Returns where it ends."""
    item: list[bytes] = []
    depth = modules = 0
    for at in range(start, len(tokens)):
        token = tokens[at]
        if depth == 0 and token == b"{" and item[-2:-1] == [b"mod"]:
            modules, item = modules + 1, []
            continue
        if depth == 0 and token == b"}":
            modules, item = modules - 1, []
        else:
            if token in CLOSING and item[-1:] == [b","]:
                item.pop()
            item.append(token)
            depth += (token in OPENING) - (token in CLOSING)
            if depth or token not in (b"}", b";"):
                continue
            if item != [b";"] and (b"fn" in item or b"use" not in item):
                yield b" ".join(item)
            item = []
        if modules <= 0:
            return at + 1
    return len(tokens)
