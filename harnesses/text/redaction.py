"""Finds the values of secrets, and their usual encodings, in text and in files."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

PLACEHOLDER = "[redacted]"
SHORTEST_VALUE = 4
# A shorter piece of a value would match ordinary text too often.
SHORTEST_PIECE = 8

# Matches an ordinary word, a camelCase name or a short number, as opposed to random characters.
_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,3}|[A-Z]{1,15})[0-9]{0,3}|[0-9]{1,5}")
# How a setting, a comment, a section, a tag or the armour around a key starts.
_STRUCTURE = re.compile(r"""-----|[#\[<]|(?:- |export )?["']?[\w./-]+["']?\s*(?::|=[^=])""")
# Matches a setting that looks like a credential, such as `token: x`, or a URL with a password.
_CREDENTIAL = re.compile(r"(?i)(?:pass\w*|pwd|secret|token|key|auth)[\"']?\s*[:=>]\W*\w|://[^/]*:[^/]*@")
# The first line of an OpenSSH private key names the format and the cipher, and is the same in many keys.
_OPENSSH_HEADER = "b3BlbnNzaC1rZXktdjE"
# A file is searched without these, so that other line endings, wrapped base64 and UTF-16 hide nothing.
_SKIPPED_BYTES = b"\r\n\0"

Span = tuple[int, int]


class Redactor:
    """Replaces each value, and its usual encodings, with a placeholder."""

    def __init__(self, values: Iterable[str]) -> None:
        whole = {each for value in values for each in (value, value.strip()) if len(value.strip()) >= SHORTEST_VALUE}
        self._forms = {form for value in whole for form in _forms(value)}
        self.longest = max(map(len, self._forms), default=0)

    def text(self, text: str) -> str:
        return _replace(text, _merge(self.find(text)), 0, len(text))

    def head(self, text: str) -> str:
        """Redacts text whose end was cut off, leaving out whatever could be the start of a secret."""
        return Stream(self).feed(text)

    def find(self, text: str) -> Iterator[Span]:
        """Yields the start and end of every occurrence of a secret, in any encoding and in no particular order."""
        for form in self._forms:
            start = text.find(form)
            while start >= 0:
                yield start, start + len(form)
                start = text.find(form, start + 1)

    def found_in(self, content: bytes) -> set[bytes]:
        """Returns the encodings of secrets that occur in a file's content."""
        joined = content.translate(None, _SKIPPED_BYTES)
        return {form for form in self._shortest_forms if form in joined}

    @cached_property
    def _shortest_forms(self) -> list[bytes]:
        """The encodings to search files for.

        Each costs a pass over a file, so one that contains another is left out.
        """
        forms = {form.encode(errors="replace").translate(None, _SKIPPED_BYTES) for form in self._forms}
        shortest: list[bytes] = []
        for form in sorted(forms, key=len):
            if form and not any(shorter in form for shorter in shortest):
                shortest.append(form)
        return shortest


class Stream:
    """Redacts text that arrives in pieces. The output is that of `Redactor.text` on the whole."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""
        # How much of the held text belongs to a secret whose placeholder has already gone out.
        self._covered = 0

    def feed(self, piece: str, *, final: bool = False) -> str:
        """Returns the redacted text so far. Until `final`, it holds back an end that could be the start of a secret."""
        text = self._held + piece
        end = len(text) if final else max(0, len(text) - self._redactor.longest)
        spans = _merge([(-1, self._covered), *self._redactor.find(text)])
        self._held = text[end:]
        self._covered = max(0, *(stop - end for start, stop in spans if start < end))
        return _replace(text, spans[1:], spans[0][1], end)


def _merge(spans: Iterable[Span]) -> list[Span]:
    """Secrets that overlap become one span, so that replacing one does not leave the rest of the other."""
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def _replace(text: str, spans: list[Span], position: int, end: int) -> str:
    parts: list[str] = []
    for start, stop in spans:
        if start < end:
            parts += text[position:start], PLACEHOLDER
            position = stop
    return "".join([*parts, text[position:end]])


def _is_boilerplate(line: str) -> bool:
    """Whether a line of a longer value is one that any file of its kind may have, such as `"type": "account",`."""
    if line.startswith(_OPENSSH_HEADER):
        return True
    if not _STRUCTURE.match(line) or _CREDENTIAL.search(line):
        return False
    return all(_WORD.fullmatch(run) for run in re.findall(r"[^\W_]+", line))


def _forms(value: str) -> set[str]:
    """Returns the strings that reveal a value: its JSON, URL, hex and base64 encodings, and its longer lines."""
    raw = value.encode(errors="replace")
    whole = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    whole |= {quote(raw), quote(raw, safe=""), quote_plus(raw), raw.hex(), raw.hex().upper()}
    pieces = {line for line in map(str.strip, value.splitlines()) if not _is_boilerplate(line)}
    pieces |= set(base64.encodebytes(raw).decode().split())
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        whole |= {encode(raw).decode(), encode(raw).decode().rstrip("=")}
        # Inside longer data, such as `user:password`, the value falls at one of three alignments. `mixed` is how many
        # leading base64 characters also depend on the bytes before the value.
        for shift, mixed in ((0, 0), (1, 2), (2, 3)):
            pieces.add(encode(bytes(shift) + raw).decode()[mixed : (shift + len(raw)) * 4 // 3])
    return whole | {piece for piece in pieces if len(piece) >= SHORTEST_PIECE}
