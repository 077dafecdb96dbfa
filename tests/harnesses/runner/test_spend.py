"""Caps on tokens and money, with scripted agents."""

import json
import random
import sys

import pytest

from harnesses.protocol.job import Caps, Cause, SandboxSpec, Services, Status, Usage
from harnesses.runner.spend_cap import SpendCap


def line(**fields):
    return json.dumps({"looptower": "usage", **fields})


def endless(pause, **fields):
    """Ignores SIGTERM, and adds a byte to the file `reports` after each report."""
    source = f"""
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
while True:
    print({line(**fields)!r}, flush=True)
    open("reports", "a").write("x")
    time.sleep({pause})
"""
    return [sys.executable, "-c", source]


@pytest.mark.parametrize("where", ["plain", "services", "boxed"])
def test_an_endless_agent_is_stopped_within_a_report_and_all_it_reported_is_kept(execution, checkout, request, where):
    around = SandboxSpec(services=Services("true", 60) if where == "services" else None)
    around = request.getfixturevalue("boxed") if where == "boxed" else around
    caps = Caps(60, 60, cost=450_000)
    run = execution(command=endless(0.15, input_tokens=1, cost=0.1), caps=caps, sandbox=around).start()
    result = run.result()
    assert (result.status, result.cause) == (Status.LIMITED, Cause.SPEND)
    assert result.detail == "The run reached its cost limit of $0.45."
    assert result.usage.cost == run.data("usage")[-1]["cost"] == 500_000
    assert len((checkout / "reports").read_text()) <= 5


def test_a_flood_of_reports_is_stopped_and_kept(execution, checkout):
    result = execution(command=endless(0, output_tokens=10), caps=Caps(60, 60, tokens=1000)).start().result()
    assert (result.cause, result.detail) == (Cause.SPEND, "The run reached its token limit of 1,000.")
    assert result.usage.tokens // 10 - len((checkout / "reports").read_text()) in (0, 1)


@pytest.mark.parametrize(
    ("after", "status"),
    [("echo Done.", Status.FINISHED), ("sleep 600", Status.LIMITED), (f"echo '{line(cost=1)}'", Status.LIMITED)],
)
def test_only_an_agent_that_exits_on_the_report_that_reached_the_cap_has_finished(execution, after, status):
    run = execution(f"echo '{line(cost=1)}'; {after}", caps=Caps(60, 60, cost=500_000))
    assert run.start().result().status is status


def test_the_lines_that_had_a_cost_count_when_the_whole_is_unknown(execution):
    script = f"echo '{line(input_tokens=5)}'; echo '{line(cost=0.5)}'; sleep 600"
    result = execution(script, caps=Caps(60, 60, cost=500_000)).start().result()
    assert (result.cause, result.usage) == (Cause.SPEND, Usage(5, reported_part=500_000))


def test_at_any_steady_pace_the_end_comes_within_one_report_of_the_cap():
    chance = random.Random(4)
    for _ in range(500):
        step, pace = chance.randint(1, 9), 10 ** chance.uniform(-2.9, 1)
        limit = chance.randint(step, 100)
        cap, reports = SpendCap(Caps(1, 1, cost=limit)), 0
        while (reports + 1) * pace < cap.until:
            reports += 1
            cap.report(Usage(cost=reports * step), reports * pace, None)
        assert limit <= reports * step <= limit + step
