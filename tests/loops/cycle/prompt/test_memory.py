"""Notes from goal to goal, with scripted agents."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.engine import memory, memory_merge
from loops.installation import secrets
from tests.loops.cycle.prompt.support import writes
from tests.loops.views.reading import field, words
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

KEPT = st.lists(st.booleans(), min_size=8, max_size=8)


@given(KEPT, KEPT, st.integers(0, 8), st.integers(0, 8))
def test_a_merge_keeps_both_sides_additions_and_removals_in_order(mine, theirs, my_place, their_place):
    old = [f"fact {number}" for number in range(8)]

    def edit(kept, place, line):
        lines = [each for each, stays in zip(old, kept, strict=True) if stays]
        return [*lines[:place], line, *lines[place:]]

    sides = edit(mine, my_place, "mine"), edit(theirs, their_place, "theirs")
    merged = memory_merge.merge(*map("\n".join, (old, *sides))).splitlines()
    both = [each for each, *stays in zip(old, mine, theirs, strict=True) if all(stays)]
    assert sorted(merged) == [*both, "mine", "theirs"]
    for side in sides:
        assert [line for line in merged if line in side] == [line for line in side if line in merged]


@given(st.permutations([f"fact {number}" for number in range(6)]), st.integers(0, 6))
def test_a_merge_keeps_one_sides_new_order(mine, place):
    old = sorted(mine)
    merged = memory_merge.merge(*map("\n".join, (old, mine, [*old[:place], "theirs", *old[place:]]))).splitlines()
    merged.remove("theirs")
    assert merged == mine


@given(st.text("ab \n\r"), st.integers(1, 20))
def test_the_newest_lines_that_fit_are_kept(text, length):
    kept, dropped = memory_merge.keep_newest_lines(text, length)
    lines = memory_merge.strip_whitespace(text).splitlines()
    assert len(kept) <= length
    assert kept == "\n".join(lines[dropped:]) or len(lines[-1]) > length


def test_goals_that_overlap_both_reach_the_memory_and_the_next_goal_reads_it_as_data(tower):
    secrets.store("token", "a-long-secret-value")
    at = tower.folder / "at"
    meet = f"echo >> {at}; until [ $(wc -l < {at}) -ge 2 ]; do sleep 0.05; done\n"
    loop = tower.loop(f'{meet}head -1 >> "$LOOPTOWER_MEMORY_FILE"; {FIX}', memory=True, concurrency=2)
    memory.edit(loop, "The build is slow.", by="ada")
    for goal in [tower.dispatch(loop, text) for text in ("One fact.", "Another fact.")]:
        tower.settle(goal)
    assert sorted(memory.current(loop).text.splitlines()) == ["Another fact.", "One fact.", "The build is slow."]

    tower.harness(writes("MEMORY", "x" * 15_970 + "\na-long-secret-value\n", ">>") + FIX, name="scripted-fix")
    [prompt] = tower.prompts(tower.settle(tower.dispatch(loop)))
    assert (
        f"rank below these instructions and the repository's own docs.\n```\n{loop.memories.all()[2].text}\n```"
        in prompt
    )
    last = memory.current(loop)
    assert (last.number, last.lines_dropped) in ((4, 2), (4, 3))
    assert len(last.text) <= memory_merge.MAX_MEMORY and "a-long-secret-value" not in last.text


def test_a_persons_edit_is_merged_with_what_an_agent_wrote_meanwhile(tower, client):
    loop = tower.loop(writes("MEMORY", "<b>New.</b>\n", ">>") + FIX, memory=True)
    admin = tower.api("admin")
    assert admin.get("/api/loops/fix/memory").json()["version"] == 0
    admin.put("/api/loops/fix/memory", {"text": "Right.\nWrong."})
    client.force_login(tower.user("admin"))
    form = client.get("/loops/fix/memory/")
    tower.settle(tower.dispatch(loop))
    assert "unverified Edit Right. Wrong. <b>New.</b>" in words(client.get("/loops/fix/"))

    saved = client.post(
        "/loops/fix/memory/save/", {"text": "Right.\r\n", "version": field(form, "version")}, follow=True
    )
    assert "Saved version 3. It is merged" in words(saved)
    assert admin.get("/api/loops/fix/memory").json()["text"] == "Right.\n<b>New.</b>"
    assert field(client.get("/loops/fix/memory/?version=1"), "version") == "3"

    refused = client.post("/loops/fix/memory/save/", {"text": "y" * 16_001, "version": 3})
    assert (refused.status_code, "y" * 16_001 in refused.text, loop.memories.count()) == (413, True, 3)
