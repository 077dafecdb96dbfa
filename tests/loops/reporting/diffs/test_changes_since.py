"""What an item shows of the changes since its work was last sent back or approved."""

import re
import shutil

import pytest

from loops.installation import connections
from tests.loops.cycle.prompt.support import REPORTS, writes
from tests.loops.views.diff_rows import changes, links, rows, seen
from tests.loops.views.reading import HTMX
from tests.support.repos import commit, git
from tests.support.tower import FILES, FIX

pytestmark = pytest.mark.slow

NUMBERS = FILES | {"numbers.txt": "".join(f"line {n}\n" for n in range(1, 41))}
FIRST = f"{FIX}; sed -i 's/line 5$/five/; s/line 30$/thirty/' numbers.txt; echo draft > draft.txt"


def since(client, tower, goal):
    page = client.get(tower.item(goal).get_absolute_url()).text
    found = re.search('<section id="since".*?</section>', page, re.DOTALL)
    return found and found[0]


def lose_the_mirror(goal):
    shutil.rmtree(connections.mirror_of(goal).path)


def test_one_iteration_after_a_send_back_needs_no_mirror(tower, operator):
    goal = tower.run(FIRST, "sed -i 's/thirty/THIRTY/' numbers.txt; rm draft.txt", files=NUMBERS)
    assert since(operator, tower, goal) is None
    goal = tower.answer(goal, "send_back", note="Louder")
    shown = since(operator, tower, goal)
    assert "Since ada sent it back" in shown and "data-path" not in shown
    assert changes(shown) == ["-draft", "-thirty", "+THIRTY"]
    assert ("context", 5, 5, "five") in rows(operator.get(links(shown)[1][1], headers=HTMX).text)
    lose_the_mirror(goal)
    assert changes(since(operator, tower, goal)) == changes(shown)


@pytest.mark.slow
def test_several_iterations_are_compared_as_one_or_else_linked(tower, operator):
    scripts = FIRST, "echo 40 > answer.txt; echo x > gone.txt", f"{FIX}; rm gone.txt; git checkout main numbers.txt"
    goal = tower.answer(tower.run(*scripts, files=NUMBERS), "send_back", note="Leave the numbers")
    mirror = connections.mirror_of(goal).path
    away = mirror.rename(mirror.with_name("away"))
    shown = since(operator, tower, goal)
    assert "has no copy of the repository" in shown and re.findall(r"\?iteration=(\d)", shown) == ["2", "3"]
    away.rename(mirror)
    shown = since(operator, tower, goal)
    assert changes(shown) == ["-five", "+line 5", "-thirty", "+line 30"]
    assert rows(operator.get(links(shown)[0][1], headers=HTMX).text)[0] == ("context", 1, 1, "line 1")
    assert operator.get(f"/artifacts/{goal.artifact_id}/patch/?since=999999").status_code == 404


@pytest.mark.slow
@pytest.mark.parametrize("upstream", ["line 18", "line 30"])
def test_what_a_moved_base_brought_is_left_out(tower, operator, upstream):
    resolve = "sed -i '/^[<=>]\\{7\\}/d; /^theirs/d; s/thirty/both/' numbers.txt"
    goal = tower.run(FIRST, "rm draft.txt", resolve, files=NUMBERS, publish="push")
    sent_back = goal.artifact_id
    goal = tower.answer(goal, "send_back", note="No drafts")
    commit(tower.repo, {"numbers.txt": NUMBERS["numbers.txt"].replace(upstream, "theirs"), "new.txt": "upstream\n"})
    git(tower.repo, "checkout", "-q", "--detach")
    base, goal = goal.base, tower.answer(goal, "approve")
    shown = since(operator, tower, goal)
    assert goal.base != base and "Since ada approved it" in shown and "The base has moved" in shown
    patch = operator.get(f"/artifacts/{goal.artifact_id}/patch/?since={sent_back}").text
    assert "-draft" in patch and "upstream" not in patch and "five" not in patch
    if upstream == "line 18":
        assert "The work itself has not changed." in shown
    else:
        assert "conflicts with it in numbers.txt." in " ".join(seen(shown).split())
        assert [line for line in changes(shown) if line[1].isalpha()] == ["-theirs", "-thirty", "+both"]


@pytest.mark.slow
def test_a_report_is_compared_with_the_one_that_was_sent_back(tower, operator):
    scripts = (writes("REPORT", f"# Findings\n\n{count} tests fail.\n") for count in ("Two", "Three"))
    goal = tower.answer(tower.run(*scripts, **REPORTS), "send_back", note="Count again")
    assert changes(since(operator, tower, goal)) == ["-Two tests fail.", "+Three tests fail."]
