import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesses.text.output import Transcript, plain
from harnesses.text.redaction import Redactor, Stream

SECRET = 'p@ss "wörd"/+?>>>'
secrets = st.lists(st.text("ab", min_size=4, max_size=7), max_size=3)


@pytest.mark.parametrize(
    "form",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1],
        quote(SECRET, safe=""),
        quote_plus(SECRET),
        base64.b64encode(SECRET.encode()).decode(),
        base64.urlsafe_b64encode(SECRET.encode()).decode(),
    ],
)
def test_a_secret_is_redacted_in_each_encoding(form):
    assert Redactor([SECRET]).text(f"<{form}>") == "<[redacted]>"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_a_secret_inside_longer_base64_is_redacted(user):
    redacted = Redactor([SECRET]).text(base64.b64encode(f"{user}{SECRET}\n".encode()).decode())
    before, after = redacted.split("[redacted]")
    assert len(before) <= 6 and len(after) <= 5


def test_the_long_lines_of_a_value_are_secret_alone_and_short_values_are_ignored():
    redactor = Redactor(["{\r\n  first-long-line\r\n}", "abc", "", "     "])
    assert redactor.text("{ first-long-line } abc     ") == "{ [redacted] } abc     "


def test_overlapping_secrets_leave_no_remainder():
    assert Redactor(["abcdef", "defghi"]).text("-abcdefghi-") == "-[redacted]-"


@given(secrets, st.lists(st.text("ab-", max_size=30)))
def test_splitting_the_text_changes_nothing(values, pieces):
    redactor = Redactor(values)
    stream = Stream(redactor)
    redacted = "".join(map(stream.feed, pieces)) + stream.feed("", final=True)
    assert redacted == redactor.text("".join(pieces))
    assert not any(value in redacted for value in values)


@given(secrets, st.text("ab-", max_size=60), st.integers(0, 60))
def test_a_cut_shows_nothing_that_the_whole_would_hide(values, text, cut):
    redactor = Redactor(values)
    assert redactor.text(text).startswith(redactor.head(text[:cut]))


@given(
    st.lists(st.sampled_from(["hun", "ter2", "é", "\n", "\0", "\x1b[1;31m", "\x1b]0;title\x1b\\", "\x1b(B"])),
    st.integers(1, 9),
)
def test_a_transcript_does_not_depend_on_how_reads_fall(parts, size):
    text, redactor = "".join(parts), Redactor(["hunter2"])
    transcript = Transcript(redactor)
    for start in range(0, len(text.encode()), size):
        transcript.feed(text.encode()[start : start + size])
    assert transcript.finish() == redactor.text(plain(text))
