"""Prices the tokens that a harness gave no cost for."""

import json
import os
import select
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from harnesses.process.process_tree import inherited_environment
from harnesses.protocol.job import Usage

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
MAX_MODELS = 16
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


class Lookup:
    """One run of `harnesses.pricing.price_table` as a child process. Its exit wakes the runner, as any child's does."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._until = time.monotonic() + LOOKUP_TIMEOUT
        self._reply = b""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "harnesses.pricing.price_table"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=inherited_environment(),
        )
        assert self.process.stdin and self.process.stdout
        self._pipe = self.process.stdout
        with suppress(BrokenPipeError), self.process.stdin as request:
            request.write(json.dumps(names).encode())

    def answer(self, wait: bool) -> dict[str, Rates | None] | None:
        """Returns the rates by model name. Returns None while the lookup runs, and an empty dict if it failed."""
        while select.select([self._pipe], [], [], max(self._until - time.monotonic(), 0) if wait else 0)[0]:
            if not (chunk := os.read(self._pipe.fileno(), 65536)):
                break
            self._reply += chunk
        else:
            if not wait and time.monotonic() < self._until:
                return None
        self._pipe.close()
        self.process.kill()
        self.process.wait()
        try:
            return {name: found and Rates(*found) for name, found in json.loads(self._reply).items()}
        except ValueError:
            return {}


class Estimator:
    """Adds up the prices of charges. A charge waits until its model's rates have been looked up."""

    def __init__(self) -> None:
        self._rates: dict[str, Rates | None] = {}
        self._waiting: dict[str, list[Charge]] = {}
        self._tries: Counter[str] = Counter()
        self._total = 0
        self._unknown_tokens = 0
        self.lookup: Lookup | None = None
        # Whether a lookup failed for good, as opposed to finding that the table lacks a model.
        self.failed = False

    @property
    def behind(self) -> bool:
        """Whether any charge is still waiting for its model's rates."""
        return any(self._waiting.values())

    def expect(self, model: str) -> None:
        """Has the next lookup include this model, if its rates are not known yet."""
        room = len(self._rates) + len(self._waiting) < MAX_MODELS
        if room and 0 < len(model) <= MAX_NAME and model not in self._rates:
            self._waiting.setdefault(model, [])

    def add(self, charge: Charge) -> None:
        model = charge.usage.model
        self.expect(model)
        if model in self._waiting:
            self._waiting[model].append(charge)
        elif rates := self._rates.get(model):
            self._total += rates.price(charge)
        else:
            self._unknown_tokens += charge.sign * charge.usage.tokens

    def poll(self, *, wait: bool = False) -> None:
        """Starts a lookup if one is needed, and takes in the answer of one that has ended."""
        if self._waiting and not self.lookup:
            self._tries.update(list(self._waiting))
            try:
                self.lookup = Lookup(list(self._waiting))
            except OSError:
                self._learn(list(self._waiting), {})
        if self.lookup and (answer := self.lookup.answer(wait)) is not None:
            names, self.lookup = self.lookup.names, None
            self._learn(names, answer)

    def finish(self) -> None:
        """Blocks until no charge is waiting for rates."""
        while self.behind:
            self.poll(wait=True)

    def _learn(self, names: list[str], answer: dict[str, Rates | None]) -> None:
        for name in names:
            # Ending an agent kills all the runner's children, including a lookup, so each gets a second try.
            if name in answer or self._tries[name] > 1:
                self.failed |= name not in answer
                self._rates[name] = answer.get(name)
                for charge in self._waiting.pop(name):
                    self.add(charge)

    def priced(self, usage: Usage) -> Usage:
        """Returns the usage with an `estimate` added, if it has no reported cost and every charge could be priced."""
        if usage.cost is not None or self.behind or self._unknown_tokens or not self._total:
            return usage
        return replace(usage, estimate=usage.reported_part + max(round(self._total / 1_000_000), 1))
