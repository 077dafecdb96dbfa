"""Reads models' rates from the table bundled with genai-prices.

A worker imports this module, and puts the rates of the models that it expects into the job. Importing it would multiply
a runner's memory use, so for any other model the runner starts this module as a short-lived program.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.types import ModelPrice, TieredPrices

from harnesses.money import micro
from harnesses.pricing.estimates import Rates, Tier

# Every model is assumed to accept a prompt of this many tokens, because the table gives only the standard context
# window of some models that also offer a longer one.
LONG_WINDOW = 1_000_000


def rates_of(names: Iterable[str]) -> dict[str, Rates | None]:
    """Returns the rates of each of these models."""
    return {name: rates(name) for name in names}


def rates(name: str) -> Rates | None:
    """Returns the model's rates, or None if the table lacks the model or its price for input or output."""
    for provider, model in _lookup_keys(name):
        with suppress(LookupError):
            found = calc_price(Usage(), model, provider_id=provider)
            price = found.model_price
            if not (price.input_mtok and price.output_mtok):
                return None
            tiered = [each for each in _prices_by_token_kind(price) if isinstance(each, TieredPrices)]
            # A price can depend on the prompt's length. These are the lengths in tokens at which any price changes.
            starts = sorted({0, *(tier.start + 1 for each in tiered for tier in each.tiers)})
            tiers = [
                Tier(
                    start,
                    [
                        *(_price_for_prompt(each, start) for each in _prices_by_token_kind(price)),
                        _one_hour_write(price, start),
                    ],
                )
                for start in starts
            ]
            return Rates(tiers, max(found.model.context_window or 0, LONG_WINDOW))
    return None


def _lookup_keys(name: str) -> Iterator[tuple[str | None, str]]:
    """Yields each pair of provider and model id under which the table may list the model."""
    provider, slash, model = name.partition("/")
    if slash:
        yield provider, model
        yield "openrouter", name
    yield None, name
    if "anthropic." in name:
        yield "aws", name


def _prices_by_token_kind(price: ModelPrice) -> list[Decimal | TieredPrices | None]:
    """Returns the prices in the order of `COUNTS`. Cache tokens cost as much as input, unless the table prices them."""
    cache = (price.input_mtok if each is None else each for each in (price.cache_read_mtok, price.cache_write_mtok))
    return [price.input_mtok, price.output_mtok, *cache]


def _one_hour_write(price: ModelPrice, prompt: int) -> int:
    """Returns the price of writing to the one-hour cache.

    Anthropic charges twice the price of input. That is the fallback, because the table lacks it for some resellers.
    """
    return _price_for_prompt(price.cache_write_1h_mtok, prompt) or 2 * _price_for_prompt(price.input_mtok, prompt)


def _price_for_prompt(price: Decimal | TieredPrices | None, prompt: int) -> int:
    """Returns the price for a prompt of this many tokens, in micro-dollars for a million tokens."""
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if prompt > tier.start), price.base)
    return micro(price or 0)


if __name__ == "__main__":
    json.dump(rates_of(json.load(sys.stdin)), sys.stdout)
