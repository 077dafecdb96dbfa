"""Prometheus metrics. They are read from the database, so any web process gives those of the whole installation."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Count, Min, Sum
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from loops import heartbeats
from loops.models import Escalation, Execution, Firing, Goal, Heartbeat, Iteration, Notice

LOOP_OF_RUN = "iteration__goal__loop__name"


class Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        alive = [beat.role for beat in heartbeats.alive()]
        items, now = Escalation.objects.filter(closed_at=None), timezone.now()
        oldest = items.aggregate(at=Min("opened_at"))["at"] or now
        unsent = Notice.objects.exclude(due_at=None).exclude(failure="")
        yield _gauge(
            "processes",
            "Workers and ticks that are alive.",
            "role",
            [(role, alive.count(role)) for role in Heartbeat.Role],
        )
        yield _gauge(
            "goals",
            "Goals in each state.",
            "loop state",
            Goal.objects.values_list("loop__name", "state").annotate(Count("id")),
        )
        yield _gauge("inbox_items", "Open inbox items.", "kind", items.values_list("kind").annotate(Count("id")))
        yield _gauge(
            "inbox_oldest_seconds", "How long the oldest open item has waited.", "", [[(now - oldest).total_seconds()]]
        )
        yield _gauge("notices_failing", "Notices that wait for another attempt.", "", [[unsent.count()]])

        settled = (
            Iteration.objects.exclude(settled_at=None).order_by().values_list("goal__loop__name", "decision", "reason")
        )
        firings = Firing.objects.exclude(outcome=Firing.Outcome.PENDING).values_list(
            "trigger__loop__name", "outcome", "code"
        )
        runs = Execution.objects.exclude(ended_with=None)
        by_source = runs.values_list(LOOP_OF_RUN, "harness__name", "cost_source")
        tokens = runs.exclude(tokens=None).values_list(LOOP_OF_RUN, "harness__name").annotate(Sum("tokens"))
        costs = [(*labels, micro / 1e6) for *labels, micro in by_source.exclude(cost=None).annotate(Sum("cost"))]
        yield _counter("iterations", "Settled iterations.", "loop decision reason", settled.annotate(Count("id")))
        yield _counter("firings", "Slots and deliveries.", "loop outcome code", firings.annotate(Sum("count")))
        yield _counter("runs", "Runs that have ended.", "loop harness cost_source", by_source.annotate(Count("id")))
        yield _counter("tokens", "Tokens that runs reported.", "loop harness", tokens)
        yield _counter(
            "cost_dollars", "Money, but not that of runs whose cost is unknown.", "loop harness cost_source", costs
        )


def _gauge(name: str, text: str, labels: str, rows: Iterable[Any]) -> Metric:
    return _filled(GaugeMetricFamily(f"looptower_{name}", text, labels=labels.split()), rows)


def _counter(name: str, text: str, labels: str, rows: Iterable[Any]) -> Metric:
    return _filled(CounterMetricFamily(f"looptower_{name}", text, labels=labels.split()), rows)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, rows: Iterable[Any]) -> Metric:
    for *labels, value in rows:
        metric.add_metric([str(label) for label in labels], value)
    return metric
