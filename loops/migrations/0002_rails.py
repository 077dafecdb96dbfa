import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import loops.models.held


class Migration(migrations.Migration):
    dependencies = [
        ("harnesses", "0002_servers"),
        ("loops", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="preflightrequest",
            name="harness",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="harnesses.harness"
            ),
        ),
        migrations.AddField(
            model_name="publication",
            name="cleared",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="preflightrequest",
            name="revision",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="loops.looprevision"
            ),
        ),
        migrations.CreateModel(
            name="Teardown",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step", models.CharField(blank=True, db_index=True, max_length=20)),
                ("holder", models.CharField(blank=True, max_length=64)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=loops.models.held.at_once)),
                ("state", models.CharField(max_length=20)),
                ("reason", models.CharField(max_length=40)),
                (
                    "goal",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.goal"),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rail", models.CharField(max_length=64)),
                ("point", models.CharField(max_length=20)),
                ("on_block", models.CharField(max_length=20)),
                ("detail", models.TextField()),
                ("call", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "iteration",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.iteration"
                    ),
                ),
                (
                    "loop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="blocks", to="loops.loop"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["loop", "rail", "-id"], name="blocks_of_a_rail")],
            },
        ),
    ]
