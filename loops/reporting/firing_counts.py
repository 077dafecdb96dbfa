"""Counts triggers' firings. One row can stand for many, so these sum the rows' `count` and do not count rows."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, Max, OuterRef, Subquery, Sum
from django.db.models.functions import Coalesce

from loops.models import Firing, FiringCheckpoint


class Skips(NamedTuple):
    """How often one trigger was skipped with one code."""

    loop: str
    trigger: str
    times: int
    # The id of the latest such firing.
    latest: int


def count_firings(*keys: str, **filters: object) -> dict[tuple[Any, ...], int]:
    """The number of slots and deliveries for each combination of the values of the fields `keys`."""
    rows = Firing.objects.filter(**filters).values_list(*keys).annotate(Sum("count"))
    return {row[:-1]: int(row[-1]) for row in rows}


def count_skips(since: datetime) -> list[Skips]:
    """The skips from that moment on, the most frequent first.

    A row that began earlier counts only what was added to it since. That is exact if `since` is a whole minute or the
    time of a visit to the digest, because `FiringCheckpoint` keeps the row's count at those moments.
    """
    checkpoints = FiringCheckpoint.objects.filter(firing=OuterRef("pk"), at__lt=since).order_by("-at")
    before = Coalesce(Subquery(checkpoints.values("count")[:1]), 0, output_field=Firing._meta.get_field("count"))
    skipped = Firing.objects.filter(outcome=Firing.Outcome.SKIPPED, last_at__gte=since)
    groups = skipped.values_list("trigger__loop__name", "trigger__name", "code")
    rows = groups.annotate(times=Sum(F("count") - before), latest=Max("id")).order_by("-times", "-latest")
    return [Skips(loop, trigger, int(times), latest) for loop, trigger, _, times, latest in rows]
