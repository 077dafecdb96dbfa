from django.db import migrations, models

import harnesses.models


class Migration(migrations.Migration):
    dependencies = [
        ("harnesses", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="harness",
            name="harness_id",
            field=models.CharField(
                blank=True,
                help_text="For uhp: the harness on the server. Empty for the server's default.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="harness",
            name="secret",
            field=models.SlugField(
                blank=True, help_text="For uhp: the stored secret that has its token.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="harness",
            name="url",
            field=models.CharField(
                blank=True, help_text="For uhp: the server's address, without /v1.", max_length=2000
            ),
        ),
        migrations.AlterField(
            model_name="harness",
            name="command",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text='The program and its arguments, such as ["my-agent", "--fast"]. Optional for claude-code and codex.',
                validators=[harnesses.models.validate_arguments],
            ),
        ),
    ]
