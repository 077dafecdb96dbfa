"""A goal's reasons are written through `Reason`."""

import re

from tests.support.needs import ROOT

# A model's `reason` is a plain string to mypy, so it would accept a misspelt word in a comparison.
COMPARED_WITH_A_STRING = re.compile(r'\b(goal|item|iteration|decision)\.(reason|halt|fault) (==|!=|in|not in) \(?"\w')


def test_no_reason_is_compared_with_a_string():
    files = [file for package in ("loops", "looptower") for file in (ROOT / package).rglob("*.py")]
    assert [file for file in files if COMPARED_WITH_A_STRING.search(file.read_text())] == []
