"""How the pages word a limit and its amounts."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html

from harnesses.money import dollars
from loops.budgets import ledger
from loops.templatetags.pages import duration, money

register = template.Library()


@register.filter
def usd(micro: float | None) -> str:
    return money(None if micro is None else dollars(int(micro)))


@register.filter
def amount(value: float, name: str) -> str:
    """Formats seconds, micro-dollars, tokens or iterations, according to the limit's name."""
    if name == "cost":
        return usd(value)
    if name == "time":
        return duration(value)
    if name == "tokens" and value >= 10_000:
        # From 999,950 on, the value would round to "1,000k".
        size, unit = (10**6, "M") if value >= 999_950 else (10**3, "k")
        return f"{float(value) / size:,.1f}".removesuffix(".0") + unit
    return f"{value:,.0f}"


@register.filter
def limit_value(value: str | float, name: str) -> str:
    """Formats a limit in the units in which an answer's receipt stores it."""
    if name == "cost":
        return money(str(value))
    return f"{value:,}" if name in ("iterations", "repeats", "tokens") else duration(float(value))


@register.filter
def limit_word(name: str) -> str:
    return ledger.WORDS.get(name, name)


@register.filter
def percent(share: float) -> str:
    return f"{share:.2f}%"


@register.filter
def ahead(moment: datetime) -> str:
    """Shows how far in the future a moment is, such as "in 5m"."""
    minutes = max(1, round((moment - timezone.now()).total_seconds() / 60))
    # From two days on, only whole days are shown.
    words = f"{minutes // 1440}d" if minutes >= 2880 else duration(60 * minutes)
    return format_html('<time datetime="{}" title="{} UTC">in {}</time>', moment.isoformat(), f"{moment:%F %T}", words)


@register.simple_tag
def warning_mark() -> str:
    return f"{ledger.WARNING_MARK:.0%}"
