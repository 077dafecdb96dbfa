"""Keeps a CSV cell's text from being run or converted by a spreadsheet, and leaves all other text as it is."""

import re
import unicodedata

# A cell that starts with one of these is run as a formula. A text's own leading quote is doubled, so that a reader
# can always take one quote off.
SPECIAL_STARTS = ("=", "+", "-", "@", "'")
# A spreadsheet may skip these before it looks for a formula: spaces, and control and formatting characters.
INVISIBLE_CATEGORIES = ("Z", "C")
# Digits with punctuation and perhaps an exponent, such as 007, 50%, 1/2 and 123456e78901.
NUMBER = re.compile(r"\W*\d[\W\d]*(e[-+]?\d+)?", re.IGNORECASE)
# The words in dates and times, such as in "3 Dec" and "4 pm".
DATE_WORD = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?"
    r"|dec(ember)?|[ap]m|[tz]",
    re.IGNORECASE,
)
LONGEST_DATE_NUMBER = 4


def keep_as_text(cell: str) -> str:
    """The cell, with a `'` in front if a spreadsheet would take it for a formula, a number, a date or a boolean."""
    plain = unicodedata.normalize("NFKC", cell)
    if not plain:
        return cell
    has_special_start = plain.startswith(SPECIAL_STARTS) or unicodedata.category(plain[0])[0] in INVISIBLE_CATEGORIES
    is_a_value = NUMBER.fullmatch(plain) or _is_a_date(plain) or plain.strip().lower() in ("true", "false")
    return f"'{cell}" if has_special_start or is_a_value else cell


def _is_a_date(text: str) -> bool:
    numbers, words = re.findall(r"\d+", text), re.findall(r"[^\W\d]+", text)
    if not numbers or any(len(number) > LONGEST_DATE_NUMBER for number in numbers):
        return False
    return all(DATE_WORD.fullmatch(word) for word in words)
