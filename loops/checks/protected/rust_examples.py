"""Reads the examples in Rust's documentation comments, which Cargo runs as tests."""

import re
from collections.abc import Iterator

# Consecutive lines of documentation. Attributes, plain comments and blank lines between them do not end it.
DOCUMENTATION = re.compile(rb"(?m)^[ \t]*//[/!].*(?:\n[ \t]*(?://.*|#!?\[.*|\r?$))*")
FENCE = re.compile(rb"[ \t>]*(?:[-*+] +|\d+\. +)?(`{3,}|~{3,})([^`]*)")
# Rustdoc runs a block that has no tags, or one of these.
RUST_TAG = re.compile(rb"rust|should_panic|no_run|compile_fail|edition\d+|test_harness|standalone_crate|ignore-.*")
STRING_OR_COMMENT = re.compile(rb"""(r(#{1,9})".*?"\2|r"[^"]*"|'\\?"'|"(?:[^"\\]|\\.)*")|//[^\n]*""", re.DOTALL)
# An item applies to the code above it too.
ITEM = re.compile(rb"\b(?:fn|use|mod|struct|enum|union|const|static|type|trait|impl|macro_rules|extern)\b|#\s*!?\s*\[")


def examples_in(text: bytes) -> Iterator[bytes]:
    """Yields the tags of each example, a line break, and its code without comments and layout."""
    for comment in DOCUMENTATION.findall(text):
        for tags, code in _blocks(re.findall(rb"(?m)^[ \t]*//[/!](.*)", comment)):
            if b"ignore" not in tags and (not tags or any(map(RUST_TAG.fullmatch, tags))):
                words = STRING_OR_COMMENT.sub(lambda found: found[1] or b"", code).split()
                yield b" ".join(tags) + b"\n" + b" ".join(words)


def only_grows(old: bytes, new: bytes) -> bool:
    """Whether the new example is the old one with more statements at its end."""
    if not (new.startswith(old + b" ") and old.endswith((b";", b"}"))):
        return False
    tags = old.partition(b"\n")[0]
    return b"should_panic" not in tags and b"compile_fail" not in tags and not ITEM.search(new, len(old))


def _blocks(lines: list[bytes]) -> Iterator[tuple[list[bytes], bytes]]:
    """Yields the tags and the content of each fenced block. One that is never closed ends with its comment."""
    remaining = iter(lines)
    for line in remaining:
        if opening := FENCE.fullmatch(line):
            content = []
            for each in remaining:
                closing = FENCE.fullmatch(each)
                if closing and closing[1].startswith(opening[1]) and not closing[2].strip():
                    break
                content.append(each)
            yield re.findall(rb"[\w-]+", opening[2]), b"\n".join(content)
