"""Sets the old and new forms of each edited test side by side, with the differing words marked."""

from typing import NamedTuple

from loops.checks.argument.changed_tests import Edit
from loops.reporting.diffs import Line, compare


class Expectation(NamedTuple):
    edit: Edit
    # Both are empty if the quoted parts are the same, as when a test is altered from outside its own lines.
    old: list[Line]
    new: list[Line]


def side_by_side(edit: Edit) -> Expectation:
    """Returns the changed lines of each form, with a few around them. A `hunk` row stands for the lines left out."""
    old, new = (text.rstrip("\r\n") for text in (edit.test["old"], edit.test["new"]))
    rows = list(compare(old, new))
    if len(rows) > 1 and 1 in (rows[1].old, rows[1].new):
        del rows[0]
    return Expectation(
        edit, [row for row in rows if row.kind != "added"], [row for row in rows if row.kind != "removed"]
    )
