"""Applies one replacement to a sample test file, and returns how the change is classified."""

from tests.loops.checks.protection import changes


def edit(path, text, old, new, base=None, run="pytest"):
    """Returns the Change for replacing `old` with `new`. If `old` is "", `new` is appended."""
    assert not old or text.count(old) == 1
    [change] = changes({path: text} | (base or {}), {path: text.replace(old, new) if old else text + new}, run)
    return change


def why_flagged(change):
    return change.why if change.is_flagged else ""
