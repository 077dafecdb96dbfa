"""Finds the characters that a browser would hide, or would let change the order of the text around them.

Those that honest text needs, such as the joiners of emoji and of Persian, pass where they do that job.
"""

import re
import unicodedata

Span = tuple[int, int]

# Unicode's controls, format characters, default ignorables, separators and odd spaces; blanks that pass for letters or
# symbols; private use and noncharacters; and the surrogates that stand for bytes which are not UTF-8.
_INVISIBLE = (
    r"\x00-\x08\x0a-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200f\u2028-\u202f"
    r"\u205f-\u206f\u2800\u3000\u3164\ud800-\uf8ff\ufdd0-\ufdef\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\ufffe\uffff"
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d159\U0001d173-\U0001d17a\U000e0000-\U0010ffff"
)
_EMOJI = (
    r"\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf\u2934\u2935\u2b05-\u2b55"
    r"\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
)
# The letters and marks of the scripts whose spelling uses joiners: Arabic, Syriac, and those of South Asia.
_JOINING = r"\u0620-\u065f\u066e-\u06d3\u06d5-\u06ef\u06fa-\u077f\u08a0-\u08df\u0900-\u0dff"
_HAN = r"\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_CJK = rf"\u3001-\u30ff\uac00-\ud7a3\uff01-\uff9f{_HAN}"
_RIGHT_TO_LEFT = r"\u0590-\u08ff\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
# Of all the sequences of tag characters, only those of these three flags are drawn.
_FLAG_TAGS = "|".join("".join(chr(0xE0000 + ord(each)) for each in f"gb{land}\x7f") for land in ("eng", "sct", "wls"))

_LEGITIMATE = (
    rf"(?<=[{_EMOJI}])\ufe0f?\u200d(?=[{_EMOJI}])",
    rf"(?<=[{_EMOJI}])[\ufe0e\ufe0f]",
    r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    rf"(?<=\U0001f3f4)(?:{_FLAG_TAGS})",
    rf"(?<=[{_JOINING}])[\u200c\u200d](?=[{_JOINING}])",
    rf"(?<=[{_HAN}])[\ufe00-\ufe02\U000e0100-\U000e011f]",
    rf"(?<=[{_CJK}])\u3000++|(?<!\u3000)\u3000++(?=[{_CJK}])",
)
# Each match of `hidden` is one character, as often as it is repeated.
_ALL_HIDDEN = re.compile(rf"(?P<hidden>[{_INVISIBLE}])(?P=hidden)*+")
_HIDDEN_OR_LEGITIMATE = re.compile(rf"(?=[{_INVISIBLE}])(?:{'|'.join(_LEGITIMATE)}|{_ALL_HIDDEN.pattern})")
# A phrase goes on over spaces, numbers and the punctuation of prose. Quotes, brackets and operators end it.
_RIGHT_TO_LEFT_PHRASE = re.compile(rf"[{_RIGHT_TO_LEFT}](?:[ 0-9,.:!?«»\u200c\u200d-]*+[{_RIGHT_TO_LEFT}])*+")
_GREEK_OR_CYRILLIC = re.compile(r"[\u0370-\u052f]")
_BYTES = range(0xDC80, 0xDD00)
_CONTROL_NAMES = {"\t": "tab", "\n": "line feed", "\f": "form feed", "\r": "carriage return", "\x1b": "escape"}


def is_plain(text: str) -> bool:
    """Whether the text is sure to show as it is. Most lines are, and this is quicker than searching them."""
    return text.isascii() and text.replace("\t", " ").isprintable()


def is_space(character: str) -> bool:
    return unicodedata.category(character) == "Zs"


def find_hidden(text: str, strict: bool = False) -> list[Span]:
    """The runs of a character that must be shown by its code. With `strict`, honest uses count too."""
    pattern = _ALL_HIDDEN if strict else _HIDDEN_OR_LEGITIMATE
    return [found.span() for found in pattern.finditer(text) if found["hidden"]]


def find_right_to_left(text: str) -> list[Span]:
    """The phrases that are read from right to left. Unless each is isolated, it reorders the code between them."""
    return [found.span() for found in _RIGHT_TO_LEFT_PHRASE.finditer(text)]


def keep_visible(text: str) -> str:
    """The text without its invisible characters, and with its accents composed. Texts that look alike become equal."""
    if is_plain(text):
        return text
    return unicodedata.normalize("NFC", _ALL_HIDDEN.sub(lambda found: " " if found[0].isspace() else "", text))


def find_disguised(text: str, other: str) -> list[Span]:
    """The characters that set a text apart from another, if a reader may well see no difference between the two."""
    if text.isascii():
        return []
    if keep_visible(text) == keep_visible(other):
        accents = [(at, at + 1) for at, each in enumerate(text) if unicodedata.combining(each)]
        return find_hidden(text, strict=True) + accents
    if other.isascii() and len(text) == len(other):
        # A Cyrillic or Greek letter in the place of a Latin one may have the same shape.
        swapped = [at for at, each in enumerate(text) if each != other[at]]
        if len(swapped) < len(text) and all(_GREEK_OR_CYRILLIC.match(text[at]) for at in swapped):
            return [(at, at + 1) for at in swapped]
    return []


def describe(character: str) -> tuple[str, str]:
    """The character's code, such as U+202E, and its name."""
    code = ord(character)
    if code in _BYTES:
        return f"0x{code & 0xFF:02X}", "a byte that is not UTF-8"
    name = _CONTROL_NAMES.get(character) or unicodedata.name(character, "a character with no name")
    return f"U+{code:04X}", name.lower()
