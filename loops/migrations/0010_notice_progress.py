from typing import Any

from django.db import migrations, models


def mark_reports(apps: Any, schema_editor: object) -> None:
    apps.get_model("loops", "Notice").objects.filter(subject__startswith="report ").update(is_report=True)


class Migration(migrations.Migration):
    dependencies = [
        ("loops", "0009_archive_and_rename"),
    ]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="delivered",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="notice",
            name="is_report",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="notice",
            name="was_only_counted",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(mark_reports, migrations.RunPython.noop),
    ]
