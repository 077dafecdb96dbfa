from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def name_chains(apps: Any, schema_editor: Any) -> None:
    apps.get_model("loops", "Loop").objects.using(schema_editor.connection.alias).update(chain=models.F("name"))


class Migration(migrations.Migration):
    dependencies = [("loops", "0008_flaky_tests")]

    operations = [
        migrations.AddField(model_name="loop", name="archived_at", field=models.DateTimeField(null=True)),
        migrations.AddField(model_name="loop", name="archived_by", field=models.CharField(blank=True, max_length=150)),
        migrations.AddField(
            model_name="loop", name="chain", field=models.CharField(default="", max_length=64), preserve_default=False
        ),
        migrations.RunPython(name_chains, migrations.RunPython.noop),
        migrations.AlterField(model_name="loop", name="chain", field=models.CharField(max_length=64, unique=True)),
        migrations.CreateModel(
            name="FormerName",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
                (
                    "loop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="former_names", to="loops.loop"
                    ),
                ),
            ],
            options={"ordering": ["name"]},
        ),
    ]
