from typing import Any

from django.db import migrations, models
from django.db.models import F

import loops.models.held

LEASED = ("firing", "iteration", "poll", "proposal", "publication", "pullrequest", "teardown", "write")
NEWLY_LEASED = ("notice", "preflightrequest")


def to_leases(apps: Any, schema_editor: object) -> None:
    """Gives a step to each notice and preflight request that waits, and counts a write's failures as its attempts."""
    apps.get_model("loops", "Notice").objects.exclude(due_at=None).update(step="send")
    apps.get_model("loops", "PreflightRequest").objects.filter(report__isnull=True).update(step="preflight")
    apps.get_model("loops", "Write").objects.filter(failures__gt=0).update(attempts=F("failures"))


def from_leases(apps: Any, schema_editor: object) -> None:
    apps.get_model("loops", "Notice").objects.filter(step="").update(due_at=None)
    apps.get_model("loops", "Write").objects.filter(attempts__gt=0).update(failures=F("attempts"), attempts=0)


class Migration(migrations.Migration):
    dependencies = [
        ("loops", "0017_awaited_harness"),
    ]

    operations = [
        *(migrations.AddField(name, "token", models.UUIDField(null=True)) for name in LEASED + NEWLY_LEASED),
        *(migrations.AddField(name, "holder", models.CharField(blank=True, max_length=64)) for name in NEWLY_LEASED),
        *(
            migrations.AddField(name, "step", models.CharField(blank=True, db_index=True, max_length=20))
            for name in NEWLY_LEASED
        ),
        migrations.AddField("preflightrequest", "attempts", models.PositiveIntegerField(default=0)),
        migrations.AddField("preflightrequest", "due_at", models.DateTimeField(default=loops.models.held.at_once)),
        migrations.RunPython(to_leases, from_leases),
        migrations.AlterField("notice", "due_at", models.DateTimeField(default=loops.models.held.at_once)),
        migrations.RemoveField("preflightrequest", "held_until"),
        migrations.RemoveField("write", "failures"),
    ]
