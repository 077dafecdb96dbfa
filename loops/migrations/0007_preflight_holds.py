import django.utils.timezone
from django.db import migrations, models

import loops.models.held


class Migration(migrations.Migration):
    dependencies = [
        ("loops", "0006_count_tallies"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="preflightrequest",
            name="created_at",
        ),
        migrations.RemoveField(
            model_name="preflightrequest",
            name="taken",
        ),
        migrations.AddField(
            model_name="preflightrequest",
            name="expires_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="preflightrequest",
            name="held_until",
            field=models.DateTimeField(default=loops.models.held.at_once),
        ),
    ]
