"""Prices the tokens that a harness gave no cost for."""

import json
import subprocess
import sys
from dataclasses import replace
from typing import Any, NamedTuple

from harnesses.process.process_tree import inherited_environment
from harnesses.protocol.job import Usage

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# The most models that one run looks up.
MAX_LOOKUPS = 16
MAX_NAME = 200
# Seconds that one lookup of prices may take.
LOOKUP_TIMEOUT = 20.0


class Charge(NamedTuple):
    """Tokens without a cost, and their model. A sign of -1 takes an earlier charge back."""

    usage: Usage
    sign: int = 1
    # Only a single request can reach a long-context tier.
    one_request: bool = True
    # How many of the tokens written to the cache stay there for an hour, which costs more.
    cached_for_an_hour: int = 0


class Tier(NamedTuple):
    """A model's prices for prompts of at least `shortest_prompt` tokens."""

    shortest_prompt: int
    # Micro-dollars for a million of each of `COUNTS`, and then for a million written to the cache for an hour.
    prices: list[int]


class Rates(NamedTuple):
    """A model's price tiers. A prompt longer than `longest_prompt` tokens cannot be one request, and gets the first."""

    tiers: list[Tier]
    longest_prompt: int

    def price(self, charge: Charge) -> int:
        """Returns the charge's price in millionths of a micro-dollar, so that charges add up without rounding."""
        prompt = charge.usage.tokens - charge.usage.output_tokens
        if not charge.one_request or prompt > self.longest_prompt:
            prompt = 0
        prices = next(prices for shortest, prices in reversed(self.tiers) if prompt >= shortest)
        for_an_hour = min(charge.cached_for_an_hour, charge.usage.cache_write_tokens)
        usage = replace(charge.usage, cache_write_tokens=charge.usage.cache_write_tokens - for_an_hour)
        counts = [*(getattr(usage, name) for name in COUNTS), for_an_hour]
        return charge.sign * sum(count * price for count, price in zip(counts, prices, strict=True))


class Estimator:
    """Adds up the prices of charges."""

    def __init__(self, expected: dict[str, Any]) -> None:
        """`expected` is the job's `rates`."""
        self._rates = _load(expected)
        self._lookups = 0
        self._total = 0
        self._unknown_tokens = 0
        # Whether a lookup failed, as opposed to finding that the table lacks a model.
        self.failed = False

    def needs_lookup(self, model: str) -> bool:
        """Whether the model was not expected, and may still be looked up."""
        may_look_up = self._lookups < MAX_LOOKUPS and not self.failed
        return may_look_up and 0 < len(model) <= MAX_NAME and model not in self._rates

    def look_up(self, model: str) -> None:
        """Waits for a child process to read the model's rates from the price table."""
        self._lookups += 1
        try:
            reply = subprocess.check_output(
                [sys.executable, "-P", "-m", "harnesses.pricing.price_table"],
                input=json.dumps([model]).encode(),
                env=inherited_environment(),
                timeout=LOOKUP_TIMEOUT,
            )
            self._rates |= _load(json.loads(reply))
        except (OSError, subprocess.SubprocessError, ValueError):
            self.failed = True

    def add(self, charge: Charge) -> None:
        """Adds the charge's price. Without its model's rates, the run has no estimate."""
        if rates := self._rates.get(charge.usage.model):
            self._total += rates.price(charge)
        else:
            self._unknown_tokens += charge.sign * charge.usage.tokens

    def priced(self, usage: Usage) -> Usage:
        """Returns the usage with an `estimate` added, if it has no reported cost and every charge could be priced."""
        if usage.cost is not None or self._unknown_tokens or not self._total:
            return usage
        return replace(usage, estimate=usage.reported_part + max(round(self._total / 1_000_000), 1))


def _load(rates: dict[str, Any]) -> dict[str, Rates | None]:
    """Reads `price_table.rates_of` back from JSON."""
    return {model: found and Rates(*found) for model, found in rates.items()}
