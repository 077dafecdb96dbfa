from typing import Any

from django.db import migrations, models


def name_awaited_harnesses(apps: Any, schema_editor: object) -> None:
    """Copies the harness's name from the sentence of each goal that waits for one."""
    waiting = apps.get_model("loops", "Goal").objects.filter(reason__in=["harness_held", "capacity"])
    for name in apps.get_model("harnesses", "Harness").objects.values_list("name", flat=True):
        # A goal that this misses or names wrongly is corrected when it next finds that it must wait.
        waiting.filter(detail__contains=f" harness {name} ").update(awaited_harness=name)


class Migration(migrations.Migration):
    dependencies = [
        ("loops", "0016_shown_preflight"),
    ]

    operations = [
        migrations.AddField(
            model_name="goal",
            name="awaited_harness",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.RunPython(name_awaited_harnesses, migrations.RunPython.noop),
    ]
