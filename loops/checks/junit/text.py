"""Makes a report's text fit for an XML parser, and its names and messages fit for people.

Many runners copy a test's output into the report as it is, with colour codes and bytes that XML forbids.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

# The most characters in a test's id.
MAX_ID = 500
# The pieces are large, because expat before 2.6 scans an unfinished tag again with each one.
PIECE_BYTES = 2**20
REPLACEMENT = "\ufffd"

DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.-]{1,40})["']""")
FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
REFERENCE = re.compile(r"&#(?:([0-9]{1,12})|x([0-9a-fA-F]{1,12}));")
LONGEST_REFERENCE = 16

# The escape character, as `decode` and Go replace it and as pytest, Surefire and others spell it out.
ESCAPE = r"(?:[\ufffd\u241b]|&#27;|&#x0*1[bB];|#x1B)"
# A terminal's sequences for colours and cursor moves, and those that open and close a hyperlink.
TERMINAL_CODE = re.compile(rf"{ESCAPE}(?:\[[0-9;:?]*[A-Za-z]|\(B|\]8;[^\s\ufffd\u241b#&]{{0,500}}|\\)")
CONTROL = re.compile(rf"{ESCAPE}|[\x7f-\x9f]|(?<!&)#x(?:0[0-8BCEF]|1[0-9A-F])")


def decode(file: BinaryIO, size: int) -> Iterator[str]:
    """Yields the first `size` bytes as text, with U+FFFD in place of each character that XML forbids.

    Raises LookupError if the report declares an unknown encoding.
    """
    decoder = codecs.getincrementaldecoder(_encoding(file.read(200)))(errors="replace")
    file.seek(0)
    rest = ""
    for _ in range(0, size, PIECE_BYTES):
        text = rest + decoder.decode(file.read(PIECE_BYTES))
        # A reference such as `&#27;` may go on in the next piece.
        cut = text.rfind("&", -LONGEST_REFERENCE)
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield _replace_forbidden(text)
    yield _replace_forbidden(rest + decoder.decode(b"", final=True))


def strip_codes(text: str) -> str:
    """Removes terminal codes and control characters from text that came through `decode`."""
    return CONTROL.sub("", TERMINAL_CODE.sub("", text))


def join_id(*parts: str) -> str:
    """Joins the parts that are not empty. An id that is too long is cut, and ends in a digest of the whole."""
    text = "::".join(filter(None, parts))
    if len(text) <= MAX_ID:
        return text
    return f"{text[: MAX_ID - 17]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _encoding(start: bytes) -> str:
    if declared := DECLARED_ENCODING.match(start):
        name = declared[1].decode()
        # .NET programs often declare UTF-16 and then write UTF-8.
        if declared[0].decode(name, errors="replace").startswith("<?xml"):
            return name
    # XML and JSON both begin with an ASCII character, so the same test tells UTF-8, UTF-16 and UTF-32 apart.
    return json.detect_encoding(start)


def _replace_forbidden(text: str) -> str:
    return FORBIDDEN.sub(REPLACEMENT, REFERENCE.sub(_replace_reference, text))


def _replace_reference(reference: re.Match[str]) -> str:
    code = int(reference[1]) if reference[1] else int(reference[2], 16)
    return REPLACEMENT if code > 0x10FFFF or FORBIDDEN.match(chr(code)) else reference[0]
