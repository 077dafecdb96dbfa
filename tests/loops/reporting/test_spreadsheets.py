import pytest

from loops.models import goal
from loops.reporting.spreadsheets import keep_as_text


@pytest.mark.parametrize(
    "text",
    ["07c29ff0e1f3", "12e45e789012", "1234dec56789", "12345678901e", "3 tests fail", "Über", "May", "2fa-login", ""],
)
def test_an_id_or_ordinary_text_is_left_as_it_is(text):
    assert keep_as_text(text) == text


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "\u200b=1", "\uff1d1+1", "'quoted"),
        *("123456e78901", "012345678901", "1E+5", "50%", "$3.50", "TRUE"),
        *("1/2", "2031-05-28", "2031-05-28T09:10Z", "3 Dec", "march-1", "4 pm"),
    ],
)
def test_what_a_spreadsheet_would_run_or_convert_gets_a_quote(text):
    assert keep_as_text(text) == f"'{text}"


def test_no_new_goal_gets_an_id_that_needs_a_quote():
    # One random id in about 150 would read as a number.
    assert all(keep_as_text(each) == each for each in (goal.goal_id() for _ in range(5000)))
