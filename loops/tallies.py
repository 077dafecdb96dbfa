"""Keeps the daily sums. Each settlement adds its iteration, in its own transaction and with the installation locked."""

from typing import Any

from django.db.models import Count, F, Model, Q, QuerySet, Sum

from loops.models import Booked, Execution, Iteration, Spent

BOOKED = ("seconds", "tokens", "cost", "assumed_tokens", "assumed_cost")


def ended_runs() -> QuerySet[Execution]:
    return Execution.objects.exclude(status__in=[*Execution.OPEN, Execution.NOT_STARTED]).exclude(started_at=None)


def spend_sums() -> dict[str, Any]:
    """Over runs, for the fields of `Spent`."""
    return {
        "reported": Sum("cost", filter=Q(metered=True, cost_source="reported"), default=0),
        "estimated": Sum("cost", filter=Q(metered=True, cost_source="estimated"), default=0),
        "flat": Sum("cost", filter=Q(metered=False), default=0),
        "unknown": Count("id", filter=Q(cost=None)),
        "runs": Count("id"),
    }


def add(iteration: Iteration) -> None:
    where = {"loop_id": iteration.goal.loop_id, "day": iteration.claimed_at.date()}
    _add(Booked, where, {"iterations": int(iteration.counted)} | {name: getattr(iteration, name) for name in BOOKED})
    for found in ended_runs().filter(iteration=iteration).values("harness_id").annotate(**spend_sums()):
        sums = dict(found)
        _add(Spent, where | {"harness_id": sums.pop("harness_id")}, sums)


def _add(model: type[Model], where: dict[str, Any], amounts: dict[str, Any]) -> None:
    if not model._default_manager.filter(**where).update(**{name: F(name) + more for name, more in amounts.items()}):
        model._default_manager.create(**where, **amounts)
