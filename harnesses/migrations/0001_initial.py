import django.core.validators
from django.db import migrations, models

import harnesses.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Harness",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("kind", models.CharField(choices=harnesses.models.kinds, max_length=20)),
                (
                    "command",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='The program and its arguments, such as ["my-agent", "--fast"]. Optional for claude-code.',
                        validators=[harnesses.models.validate_arguments],
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=200)),
                (
                    "env",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Variable names and their values.",
                        validators=[harnesses.models.validate_variables],
                    ),
                ),
                (
                    "secrets",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Variable names and the stored secrets that fill them.",
                        validators=[harnesses.models.validate_variables],
                    ),
                ),
                (
                    "writable",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text='Folders for its login or state, which it may write in a sandbox, such as ["~/.my-agent"].',
                        validators=[harnesses.models.validate_folders],
                    ),
                ),
                (
                    "capacity",
                    models.PositiveIntegerField(
                        default=4,
                        help_text="How many agents it runs at once, over all loops.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "billing",
                    models.CharField(
                        choices=[("metered", "metered"), ("flat", "flat")],
                        default="metered",
                        help_text="With flat billing, such as a subscription, money is shown but counts against no limit.",
                        max_length=20,
                    ),
                ),
                ("held_until", models.DateTimeField(blank=True, editable=False, null=True)),
            ],
            options={
                "verbose_name_plural": "harnesses",
                "ordering": ["name"],
            },
        ),
    ]
