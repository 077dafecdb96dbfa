from django.db import migrations, models

import harnesses.models


class Migration(migrations.Migration):
    dependencies = [
        ("harnesses", "0003_deleted_harnesses"),
    ]

    operations = [
        migrations.AddField(
            model_name="harness",
            name="hosts",
            field=models.JSONField(blank=True, default=list, validators=[harnesses.models.validate_hosts]),
        ),
    ]
