"""How single lines are shown: invisible characters, line ends, spaces and changed words."""

import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loops.reporting.diffs import compare, markup
from loops.reporting.diffs.markdown import as_html
from loops.templatetags.diffs import diff_rows
from tests.loops.views.diff_rows import changes, marked, rows, seen


def compared(old, new):
    return diff_rows(list(compare(old, new)))


def test_every_control_format_character_and_odd_space_is_shown_by_its_code():
    # These signs stand before Arabic, Syriac and Kaithi numbers. Unicode calls them formats, but they are drawn.
    drawn = {*range(0x600, 0x606), 0x6DD, 0x70F, 0x890, 0x891, 0x8E2, 0x110BD, 0x110CD}
    blanks = [0x34F, 0x115F, 0x2800, 0x3164, 0xFE0F, 0xFFA0, 0xE0100]
    kinds = ("Cc", "Cf", "Zs", "Zl", "Zp")
    codes = [code for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code)) in kinds]
    for code in {*codes, *blanks} - drawn - {ord(" "), ord("\t")}:
        assert seen(markup.render_line(f"a{chr(code)}b")) == f"a<U+{code:04X}>b"


@pytest.mark.parametrize(
    "text",
    [
        "👩\u200d👩\u200d👧 👩🏽\u200d💻 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈 ⚠\ufe0f 1\ufe0f\u20e3",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "من به خانه می\u200cروم",
        "日本語\u3000の文章 葛\U000e0100 한국어",
        "क्\u200dष cafe\u0301 <b>&amp;",
    ],
)
def test_honest_text_is_left_alone(text):
    assert changes(compared("", f"{text}\n")) == [f"+{text}"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("😀\ufe0f\ufe0f\ufe01", "😀\ufe0f<U+FE0F><U+FE01>"),
        ("🏴\U000e0068\U000e0069\U000e007f", "🏴<U+E0068><U+E0069><U+E007F>"),
        ("a\u200b\u200b\u200bb", "a<U+200B \N{MULTIPLICATION SIGN}3>b"),
        ("caf\udce9", "caf<0xE9>"),
    ],
)
def test_what_hides_behind_honest_text_is_shown(text, shown):
    assert seen(markup.render_line(text)) == shown


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a\nb\n", "a\nb\r\n", ["-b<LF>", "+b<CRLF>"]),
        ("a\r\nb\r\nc\r\n", "a\r\nb\r\nc\r\nd\n", ["+d<LF>"]),
        ("a\r\nb = 1\r\n", "a\r\nb = 2\r\n", ["-b = 1", "+b = 2"]),
        ("a\r\nb", "a\r\nb\r\nc", ["+c"]),
        ("a\n", "a \n", ["-a", "+a·"]),
        ("\ta\n", "    a\n", ["-→a", "+····a"]),
        ("a b\n", "a\xa0b\n", ["-a·b", "+a<U+00A0>b"]),
        ("a\nb\n", "a\rb\n", ["-a", "-b", "+a<U+000D>b"]),
        ("caf\xe9\n", "cafe\u0301\n", ["-caf\xe9", "+cafe<U+0301>"]),
        ("میروم\n", "می\u200cروم\n", ["-میروم", "+می<U+200C>روم"]),
        ("admin\n", "\u0430dmin\n", ["-admin", "+<U+0430>dmin"]),
    ],
)
def test_a_change_that_could_not_be_seen_is_spelled_out(old, new, shown):
    assert changes(compared(old, new)) == shown


@settings(deadline=None, max_examples=300)
@given(*[st.text("a \t\r\xa0\u200d\u2028", max_size=4)] * 2, *[st.sampled_from(["\n", "\r\n"])] * 2)
def test_two_lines_that_differ_never_look_the_same(old, new, old_end, new_end):
    shown = changes(compared(f"x = {old}{old_end}", f"x = {new}{new_end}"))
    if old + old_end != new + new_end:
        removed, added = (line[1:].expandtabs(4).rstrip(" ") for line in shown)
        assert removed != added


def test_only_a_line_feed_starts_a_line_and_a_lost_last_one_is_named():
    page = compared("a\f\u2028\x85b\nc\n", "a\f\u2028\x85b\nc")
    assert rows(page) == [("context", 1, 1, "a<U+000C><U+2028><U+0085>b"), ("removed", 2, 0, "c"), ("added", 0, 2, "c")]
    assert page.count("No newline at end of file") == 1


def test_changed_words_are_marked_in_the_lines_that_belong_together():
    page = compared("total = price * 2 + tax\nreturn total\n", "log(cart)\ntotal = cost * 2 + fee\nraise Error()\n")
    assert marked(page, "changed") == ["price", "tax", "cost", "fee"]


def test_right_to_left_phrases_cannot_reorder_the_code_between_them():
    assert markup.render_line("f(שלום עולם) > g(אב)") == "f(<bdi>שלום עולם</bdi>) &gt; g(<bdi>אב</bdi>)"


def test_a_change_past_the_cut_of_a_long_line_is_shown():
    removed, added = changes(compared("x " * 9000 + "yes\n", "x " * 9000 + "no\n"))
    assert removed.endswith("x yes") and added.endswith("x no") and "17,800 earlier characters are unchanged" in added


def test_a_line_full_of_invisible_characters_takes_bounded_room():
    assert len(compared("", "a\u202e" * 500_000)) < 20_000


def test_a_report_shows_its_invisible_characters_even_as_entities():
    shown = as_html("pay&#x202E;1&nbsp;€ <i>\n\n    a\u2066b &lt;\n")
    assert seen(shown) == "pay<U+202E>1\xa0€ <i>\na<U+2066>b &lt;\n\n"
