"""Fifty goals want more than the day's budget. The scripted agents keep their own record of what they spend."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.end_to_end.cluster.support import add_loop, dispatch, lines
from tests.support.installation import Installation

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

LONGEST_RACE_SECONDS = 240
AT_REST = ("awaiting_approval", "escalated")
BUDGET, GOAL_LIMIT, REPORT = Decimal("2.40"), Decimal("0.40"), Decimal("0.03")
USAGE = json.dumps({"looptower": "usage", "input_tokens": 9, "output_tokens": 1, "cost": float(REPORT)})
# Its goal is the number of reports after which it is done.
AGENT = """
until test -e {gate}; do sleep 0.1; done
for _ in $(seq $(grep -o 'reports=[0-9]*' | head -n 1 | cut -d= -f2)); do
    echo $LOOPTOWER_GOAL_ID >> {record}; echo '{usage}'; sleep 0.25
done
touch done
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    if request.param == "sqlite":
        with Installation(tmp_path / "home") as site:
            yield site.up()
    else:
        cluster = request.getfixturevalue("cluster")
        for name in ("a", "b"):
            cluster.host(name, "worker --role execute")
        cluster.host("c", "worker --role verify")
        yield cluster.front()


@pytest.mark.timeout(2 * LONGEST_RACE_SECONDS + 60)
def test_the_total_stays_within_one_report_per_running_agent(site, tmp_path):
    # A new day would bring a new budget, so a race that might cross midnight in UTC starts after it.
    if (seconds_left := -time.time() % 86_400) < LONGEST_RACE_SECONDS:
        time.sleep(seconds_left)
    record, gate = tmp_path / "record", tmp_path / "gate"
    site.add_harness("scripted", ["sh", "-c", AGENT.format(record=record, gate=gate, usage=USAGE)], capacity=50)
    assert site.api("PUT", "/api/budget", {"day": {"cost": str(BUDGET)}}).status == 200
    for loop in range(5):
        add_loop(site, tmp_path, f"loop-{loop}", concurrency=10, limits={"cost": str(GOAL_LIMIT)})
    # Half would spend for ever. The others hand back most of their reservation, for the waiting goals to race for.
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda n: dispatch(site, f"loop-{n % 5}", goal=f"reports={1000 if n % 2 else 4}"), range(50)))

    def states():
        return Counter(goal["state"] for goal in site.items("/api/goals?limit=50"))

    def is_used_up():
        unfinished = [goal for goal in site.items("/api/goals?limit=50") if goal["state"] not in AT_REST]
        return all(goal["state"] == "waiting" and "used up" in goal["detail"] for goal in unfinished)

    at_once = int(BUDGET / GOAL_LIMIT)
    site.wait_for(lambda: states() == {"running": at_once, "waiting": 50 - at_once})
    gate.touch()
    site.wait_for(is_used_up, timeout=150)

    spent, goals = REPORT * len(lines(record)), set(lines(record))
    booked = sum(Decimal(each["usage"]["booked"]["cost"]) for goal in goals for each in site.receipts(goal))
    print(f"${spent} spent and ${booked} booked of ${BUDGET}, by {len(goals)} goals: {dict(states())}")
    assert BUDGET - GOAL_LIMIT < booked <= spent <= BUDGET + at_once * REPORT
    assert len(goals) > at_once
    assert states()["waiting"] > 0
