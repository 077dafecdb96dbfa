from typing import Any

from django.db import migrations
from django.db.models import Count, F, Q, Sum
from django.db.models.functions import TruncDate


def count_what_is_there(apps: Any, schema_editor: object) -> None:
    iterations, executions, booked, spent = (
        apps.get_model("loops", name).objects for name in ("Iteration", "Execution", "Booked", "Spent")
    )
    amounts = ("seconds", "tokens", "cost", "assumed_tokens", "assumed_cost")
    days = iterations.exclude(settled_at=None).order_by().values_list("goal__loop", TruncDate("claimed_at"))
    for loop, day, count, *sums in days.annotate(
        used=Count("id", filter=Q(counted=True)), **{f"all_{name}": Sum(name) for name in amounts}
    ):
        booked.create(loop_id=loop, day=day, iterations=count, **dict(zip(amounts, sums, strict=True)))
    runs = executions.exclude(iteration__settled_at=None).exclude(started_at=None).exclude(status="not_started")
    for each in runs.values(
        "harness_id", loop_id=F("iteration__goal__loop"), day=TruncDate("iteration__claimed_at")
    ).annotate(
        reported=Sum("cost", filter=Q(metered=True, cost_source="reported"), default=0),
        estimated=Sum("cost", filter=Q(metered=True, cost_source="estimated"), default=0),
        flat=Sum("cost", filter=Q(metered=False), default=0),
        unknown=Count("id", filter=Q(cost=None)),
        runs=Count("id"),
    ):
        spent.create(**each)


class Migration(migrations.Migration):
    dependencies = [("loops", "0005_tallies")]

    operations = [migrations.RunPython(count_what_is_there, migrations.RunPython.noop)]
