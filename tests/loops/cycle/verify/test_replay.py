"""Receipts that cannot be replayed. The agent is a script."""

import pytest

from loops.cycle.verify.replay import replay
from loops.engine import autonomy
from loops.errors import Refused
from receipts.models import Receipt
from tests.support.tower import FIX


def test_a_receipt_of_another_kind_is_refused_as_what_it_is(tower):
    goal = tower.answer(tower.run(FIX), "approve")
    autonomy.change(goal.loop, "scheduled", by="ada", reason="A test.")
    for kind, words in (("answer", "a person's answer"), ("autonomy", "a change of autonomy")):
        with pytest.raises(Refused, match=f"This receipt records {words}"):
            replay(Receipt.objects.filter(kind=kind).last().pk)
