import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("loops", "0019_old_code_variant"),
    ]

    operations = [
        migrations.AddField(
            model_name="checkresult",
            name="hosts_refused",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="LoopHost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("host", models.CharField(max_length=300)),
                ("allowed_by", models.CharField(blank=True, max_length=150)),
                ("pruned_by", models.CharField(blank=True, max_length=150)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "loop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="hosts", to="loops.loop"
                    ),
                ),
            ],
            options={
                "ordering": ["host"],
                "constraints": [models.UniqueConstraint(fields=("loop", "host"), name="one_row_per_host_of_a_loop")],
            },
        ),
        migrations.CreateModel(
            name="RefusedHost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("host", models.CharField(max_length=300)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("agent", "the agent"),
                            ("setup", "setup"),
                            ("check", "the check"),
                            ("reviewer", "the review"),
                            ("rail", "the rail"),
                            ("gate", "the gate"),
                            ("procedure", "the procedure's program"),
                        ],
                        max_length=20,
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=64)),
                ("is_private", models.BooleanField(default=False)),
                (
                    "iteration",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="refused_hosts", to="loops.iteration"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("iteration", "host", "source", "name"), name="one_row_per_refusal")
                ],
            },
        ),
    ]
