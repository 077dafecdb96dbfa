"""Estimates from the real price table, with scripted agents."""

import random
import subprocess
import sys
from dataclasses import asdict

import genai_prices
import pytest

from harnesses.pricing import estimates, price_table
from harnesses.pricing.estimates import Charge, Estimator
from harnesses.protocol.job import Caps, Cause, Job, SandboxSpec, Status, Usage
from tests.harnesses.runner.test_spend import endless, line
from tests.harnesses.support import wait_for

# $3 for a million input tokens, and $6 in a request of over 200,000.
MODEL = "claude-sonnet-4-5"


def test_the_runner_does_not_import_the_price_table():
    source = "import sys, harnesses.runner.main; print('genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"


@pytest.mark.parametrize("model", [MODEL, "gpt-5", "gpt-4", "gemini-2.5-pro"])
def test_a_request_costs_what_the_library_says(model):
    chance, rates = random.Random(4), price_table.rates(model)
    for usage in [Usage(200_000), Usage(200_001), *(Usage(*chance.choices(range(150_000), k=4)) for _ in range(30))]:
        counts = {name: getattr(usage, name) for name in estimates.COUNTS}
        theirs = genai_prices.Usage(**counts | {"input_tokens": usage.tokens - usage.output_tokens})
        assert rates.price(Charge(usage)) == genai_prices.calc_price(theirs, model).total_price * 10**12


@pytest.mark.parametrize(
    "name", [f"anthropic/{MODEL}", "anthropic/claude-sonnet-4.5", "openrouter/anthropic/claude-sonnet-4.5"]
)
def test_a_name_may_have_its_provider(name):
    assert price_table.rates(name).tiers == price_table.rates(MODEL).tiers


@pytest.mark.parametrize("name", ["no-such-model", "openai/no-such-model", "whisper-1", "/", "a\0\ud800"])
def test_a_model_without_token_prices_has_no_rates(name):
    assert price_table.rates(name) is None


@pytest.mark.parametrize(
    ("lines", "estimate"),
    [
        ([{"input_tokens": 150_000, "cost": 0}] * 2, 900_000),
        ([{"input_tokens": 300_000}], 1_800_000),
        ([{"input_tokens": 2_000_000}], 6_000_000),
        ([{"input_tokens": 1000, "model": "openai/gpt-5"}, {"input_tokens": 9, "cost": 1}], 1_001_250),
        ([{"input_tokens": 1000}, {"input_tokens": 1, "model": "no-such-model"}], None),
    ],
)
def test_each_line_without_a_cost_is_priced_as_one_request(execution, lines, estimate):
    run = execution("\n".join(f"echo '{line(**fields)}'" for fields in lines), model=MODEL).start()
    assert (run.result().usage.cost, run.result().usage.estimate) == (None, estimate)
    assert run.data("usage")[-1]["estimate"] == estimate


@pytest.mark.parametrize("sandboxed", [False, True])
def test_the_cap_acts_on_the_estimate_and_the_agent_waits_for_the_rates(execution, request, sandboxed):
    around = request.getfixturevalue("boxed") if sandboxed else SandboxSpec()
    command = endless(0.1, input_tokens=100_000, model=MODEL)
    result = execution(command=command, caps=Caps(60, 60, cost=600_000), sandbox=around).start().result()
    assert result.detail == "The run reached its cost limit of $0.60, by estimate."
    assert result.usage.estimate in (600_000, 900_000)


def test_a_last_report_whose_estimate_passes_the_cap_is_a_finish(execution):
    script = f"echo '{line(input_tokens=100_000)}'; sleep 0.02"
    result = execution(script, model=MODEL, caps=Caps(60, 60, cost=5)).start().result()
    assert (result.status, result.cause, result.usage.estimate) == (Status.FINISHED, Cause.NONE, 300_000)


def test_a_salvaged_result_keeps_the_estimate(execution):
    run = execution(f"echo $PPID; echo '{line(input_tokens=1000)}'; sleep 600", model=MODEL).start()
    wait_for(lambda: any(usage["estimate"] for usage in run.data("usage")))
    run.runner().kill()
    assert (run.result().salvaged, run.result().usage.estimate) == (True, 3000)


def test_a_lookup_that_never_answers_leaves_the_cost_unknown(monkeypatch):
    monkeypatch.setattr(estimates, "LOOKUP_TIMEOUT", 0)
    estimator, usage = Estimator({}), Usage(1000, model=MODEL)
    estimator.look_up(MODEL)
    estimator.add(Charge(usage))
    assert (estimator.failed, estimator.priced(usage).estimate) == (True, None)
    assert not estimator.needs_lookup("gpt-5")


def test_the_rates_in_the_job_are_used_in_place_of_a_lookup(execution):
    script = f"echo '{line(input_tokens=1000)}'"
    run = execution(script, model=MODEL, rates={MODEL: price_table.rates("gpt-5")}).start()
    assert run.result().usage.estimate == 1250


def test_a_model_that_the_worker_found_no_rates_for_is_not_looked_up():
    estimator = Estimator(price_table.rates_of(["no-such-model"]))
    assert (estimator.needs_lookup("no-such-model"), estimator.needs_lookup(MODEL)) == (False, True)


def test_a_job_without_rates_loads():
    job = Job("1", "command", ["agent"], ".", "", Caps(1, 1))
    assert Job.load({name: value for name, value in asdict(job).items() if name != "rates"}) == job
