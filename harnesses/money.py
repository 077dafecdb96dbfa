"""Converts between dollars and micro-dollars. Money is stored and summed as whole micro-dollars."""

from decimal import Decimal

MICROS_PER_DOLLAR = 1_000_000
MICROS_PER_CENT = 10_000


def micro(amount: Decimal | float) -> int:
    """Converts dollars to the nearest number of micro-dollars."""
    return round(amount * MICROS_PER_DOLLAR)


def dollars(micros: int | None) -> str | None:
    """Formats micro-dollars as exact dollars with at least two decimal places. None, for unknown, stays None."""
    if micros is None:
        return None
    whole, fraction = f"{Decimal(micros) / MICROS_PER_DOLLAR:.6f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"
