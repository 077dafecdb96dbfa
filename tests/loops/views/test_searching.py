"""Whatever words a row of a list shows, a search for them finds that row, on the page and in the API."""

import html
import re
import unicodedata

import pytest
from django.utils.html import strip_tags

from loops.engine import autonomy
from loops.goals import goal_actions
from loops.models import Goal, Loop
from receipts import chain
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

TITLE = "Überprüfe die Größe: ΟΔΟΣ 解析器 Привет 🎉 café"
# Ages and the sizes of changes are worked out when a row is drawn, and cannot be searched for.
FIGURES = re.compile(r'<time.*?</time>|<span class="size">.*?</span>')


def rows(client, kind, **query):
    """The words of each row, by its id."""
    page = client.get(f"/{kind}/", query).text
    found = re.findall(rf'href="/{kind}/(\w+)/" data-row>(.*?)</a></li>', page, re.DOTALL)
    return {id: html.unescape(strip_tags(FIGURES.sub("", row).replace("<span", " <span"))).split() for id, row in found}


@pytest.fixture
def search(tower, operator):
    api = tower.api("viewer")

    def find(kind, query, **filters):
        on_page = list(rows(operator, kind, q=query, **filters))
        assert on_page == [each["id"] for each in api.get(f"/api/{kind}", {"q": query, **filters}).json()["items"]]
        return on_page

    return find


@pytest.mark.slow
def test_every_row_is_found_by_the_words_that_it_shows(tower, operator, search):
    goal = tower.run("true", FIX, "echo 1 > more", text=TITLE)
    tower.answer(tower.answer(goal, "send_back", note="Noch einmal, später"), "approve")
    autonomy.change(goal.loop, "scheduled", by="ada", reason="Läuft gut")
    autonomy.change(Loop.objects.get(), "manual", by="ada")
    goal_actions.cancel(tower.dispatch(goal.loop, "Another").id, by="ada")
    held = tower.dispatch(goal.loop, "A third")
    Goal.objects.filter(pk=held.pk).update(state="waiting", reason="harness_held", detail="It waits for `claude`.")
    Loop.objects.update(name="renamed")

    for kind, count in (("receipts", 7), ("goals", 3)):
        shown = rows(operator, kind)
        assert len(shown) == count
        for id, words in shown.items():
            assert "renamed" in words
            for start in range(0, len(words), 15):
                assert id in search(kind, " ".join(words[start : start + 15])), words
    counts = {word: len(search("receipts", word)) for word in ("promoted", "demoted", "SPÄTER", "Another")}
    assert counts == {"promoted": 1, "demoted": 1, "SPÄTER": 1, "Another": 0}
    assert search("goals", "harness held") == [held.id] and search("goals", "waiting") == []
    assert len(search("receipts", "", loop="renamed")) == 7 and search("receipts", "", loop="unknown") == []
    for word in ("überprüfe", "GRÖßE", "οδος", "解析", "привет", "🎉", unicodedata.normalize("NFD", "CAFÉ")):
        assert search("goals", word) == [goal.id] and len(search("receipts", word)) == 5, word
    for word in ("größer", ".*", "(", "\\", "[a-z]+", "解释"):
        assert search("goals", word) == [], word


def test_a_receipt_is_found_by_its_rounded_cost(tower):
    loop, api = tower.loop(FIX), tower.api("viewer")
    for cost in ("0.119", "0.12", "0.1249", "0.126", "10.12"):
        usage = {"booked": {"cost": "7.00"}, "cost": cost}
        chain.append(loop.chain, kind="iteration", subject=cost, goal="", facts={"usage": usage})

    def costs(query):
        return sorted(each["usage"]["cost"] for each in api.get("/api/receipts", {"q": query}).json()["items"])

    assert (costs("$0.12"), costs("$0.13"), costs("$7.00")) == (["0.119", "0.12", "0.1249"], ["0.126"], [])
