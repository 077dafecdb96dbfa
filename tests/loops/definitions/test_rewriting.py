"""Changing one value of a LOOP.md."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from loops.definitions.parser import parse
from loops.definitions.rewriting import with_value

REST = "repository: /srv/app\nharness: old\nchecks:\n  - name: old\n    run: make old  # name: old\n"
BODY = "---\nname: old\n"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("name: old\n", "name: new\n"),
        ("# name: old\nName:   'old'   # keep this\n", "# name: old\nName:   new   # keep this\n"),
        ('"name": "old"\n', '"name": new\n'),
        ("name:\n  old\n", "name:\n  new\n"),
        ("name: >-\n  old\n", "name: new\n"),
    ],
)
@pytest.mark.parametrize("is_last", [False, True])
def test_only_the_value_changes_however_it_is_written(written, expected, is_last):
    def source(line):
        return f"\n---\n{REST + line if is_last else line + REST}{BODY}"

    assert with_value(source(written), "name", "new") == source(expected)


@seed(14)
@settings(max_examples=60, deadline=None, database=None)
@given(st.text(st.characters(categories=("L", "N", "P", "S")) | st.just(" "), min_size=1).filter(str.strip))
def test_any_value_stays_one_value(value):
    before = parse(f"---\nname: old\ngoal: x\n{REST}{BODY}")
    after = parse(with_value(before.source, "goal", value))
    assert after.definition == before.definition.model_copy(update={"goal": value.strip()})
