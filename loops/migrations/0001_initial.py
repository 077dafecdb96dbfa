import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models

import loops.models.execution
import loops.models.goal
import loops.models.held
import loops.models.iteration


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("harnesses", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Artifact",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("base", models.CharField(max_length=64)),
                ("parent", models.CharField(max_length=64)),
                ("commit", models.CharField(max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("files", models.JSONField(default=list)),
                ("rejected", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("by", models.CharField(max_length=150)),
                (
                    "area",
                    models.CharField(
                        choices=[
                            ("loop", "Loop"),
                            ("goal", "Goal"),
                            ("harness", "Harness"),
                            ("secret", "Secret"),
                            ("installation", "Installation"),
                            ("user", "User"),
                        ],
                        max_length=20,
                    ),
                ),
                ("subject", models.CharField(blank=True, max_length=150)),
                ("text", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Iteration",
            fields=[
                ("step", models.CharField(blank=True, db_index=True, max_length=20)),
                ("holder", models.CharField(blank=True, max_length=64)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=loops.models.held.at_once)),
                (
                    "id",
                    models.CharField(
                        default=loops.models.iteration.iteration_id, max_length=32, primary_key=True, serialize=False
                    ),
                ),
                ("sequence", models.PositiveIntegerField()),
                ("number", models.PositiveIntegerField()),
                ("counted", models.BooleanField(default=False)),
                ("host", models.CharField(blank=True, max_length=100)),
                ("unattended", models.PositiveIntegerField(default=0)),
                ("halt", models.CharField(blank=True, max_length=20)),
                ("fault", models.CharField(blank=True, max_length=40)),
                ("fault_step", models.CharField(blank=True, max_length=20)),
                ("fault_detail", models.TextField(blank=True)),
                ("rails", models.JSONField(default=list)),
                ("checks", models.JSONField(default=list)),
                ("protected", models.JSONField(default=list)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("seconds", models.FloatField(default=0)),
                ("reserved_seconds", models.FloatField(default=0)),
                ("reserved_tokens", models.PositiveBigIntegerField(default=0)),
                ("reserved_cost", models.PositiveBigIntegerField(default=0)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("cost", models.PositiveBigIntegerField(default=0)),
                ("assumed_tokens", models.PositiveBigIntegerField(default=0)),
                ("assumed_cost", models.PositiveBigIntegerField(default=0)),
                ("decision", models.CharField(blank=True, max_length=20)),
                ("reason", models.CharField(blank=True, max_length=40)),
                ("detail", models.TextField(blank=True)),
                ("claimed_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("settled_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "artifact",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="iterations",
                        to="loops.artifact",
                    ),
                ),
                (
                    "redoes",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.iteration"
                    ),
                ),
            ],
            options={
                "ordering": ["sequence"],
            },
        ),
        migrations.CreateModel(
            name="Goal",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=loops.models.goal.goal_id, max_length=32, primary_key=True, serialize=False
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=1)),
                ("title", models.CharField(max_length=200)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("awaiting_approval", "Awaiting approval"),
                            ("escalated", "Escalated"),
                            ("completed", "Completed"),
                            ("stopped", "Stopped"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=40)),
                ("detail", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(default=loops.models.held.at_once)),
                ("repository", models.TextField()),
                ("base_ref", models.TextField()),
                ("base", models.CharField(blank=True, max_length=64)),
                ("host", models.CharField(blank=True, max_length=100)),
                ("leavings", models.JSONField(default=list)),
                ("raised_limits", models.JSONField(default=dict)),
                ("repeats_after", models.PositiveIntegerField(default=0)),
                ("on_fallback", models.BooleanField(default=False)),
                ("redo_step", models.CharField(blank=True, max_length=20)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "artifact",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.artifact"
                    ),
                ),
                (
                    "published",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.artifact"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GoalRevision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("author", models.CharField(max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="revisions", to="loops.goal"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                (
                    "role",
                    models.CharField(
                        choices=[("execute", "execute worker"), ("verify", "verify worker"), ("tick", "scheduler")],
                        max_length=20,
                    ),
                ),
                ("host", models.CharField(blank=True, max_length=100)),
                ("pid", models.PositiveIntegerField(null=True)),
                ("search_path", models.TextField(blank=True)),
                ("seen_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("missed", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("budget", models.JSONField(default=dict)),
                ("address", models.CharField(blank=True, max_length=300)),
                ("stopped_by", models.CharField(blank=True, max_length=150)),
                ("key_id", models.CharField(blank=True, max_length=100)),
            ],
        ),
        migrations.CreateModel(
            name="Look",
            fields=[
                ("user", models.CharField(max_length=150, primary_key=True, serialize=False)),
                ("since", models.DateTimeField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Loop",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
                (
                    "autonomy",
                    models.CharField(
                        choices=[
                            ("readiness", "Readiness"),
                            ("manual", "Manual"),
                            ("scheduled", "Scheduled"),
                            ("autonomous", "Autonomous"),
                        ],
                        default="manual",
                        max_length=20,
                    ),
                ),
                ("record_since", models.DateTimeField(default=loops.models.held.at_once)),
                ("level_since", models.DateTimeField(default=loops.models.held.at_once)),
                ("stopped_in_a_row", models.PositiveIntegerField(default=0)),
                ("unflagged_results", models.PositiveIntegerField(default=0)),
                ("paused", models.BooleanField(default=False)),
                ("paused_by", models.CharField(blank=True, max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("claimed_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("ciphertext", models.TextField()),
                ("changed_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ArtifactContent",
            fields=[
                (
                    "artifact",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="loops.artifact",
                    ),
                ),
                ("bundle", models.BinaryField()),
                ("zipped_patch", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Delta",
            fields=[
                (
                    "iteration",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to="loops.iteration",
                    ),
                ),
                ("files", models.JSONField()),
                ("zipped_patch", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="iteration",
            name="goal",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="iterations", to="loops.goal"
            ),
        ),
        migrations.CreateModel(
            name="Escalation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("budget", "Budget"),
                            ("blocked", "Blocked"),
                            ("uncertain", "Uncertain"),
                            ("error", "Error"),
                            ("stop", "Stop"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reason", models.CharField(max_length=40)),
                ("detail", models.TextField()),
                ("version", models.PositiveIntegerField()),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                ("closed_by", models.CharField(blank=True, max_length=150)),
                (
                    "action",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("approve", "Approve"),
                            ("send_back", "Send Back"),
                            ("continue", "Continue"),
                            ("stop", "Stop"),
                        ],
                        max_length=20,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                (
                    "artifact",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.artifact"
                    ),
                ),
                (
                    "holds",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="escalations",
                        to="harnesses.harness",
                    ),
                ),
                (
                    "iteration",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="escalations",
                        to="loops.iteration",
                    ),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="escalations", to="loops.goal"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="artifact",
            name="goal",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="artifacts", to="loops.goal"
            ),
        ),
        migrations.AddField(
            model_name="iteration",
            name="goal_revision",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.goalrevision"
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="loop",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="goals", to="loops.loop"),
        ),
        migrations.CreateModel(
            name="LoopRevision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("source", models.TextField()),
                ("parsed", models.JSONField()),
                ("path", models.TextField(blank=True)),
                ("author", models.CharField(max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "loop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="revisions", to="loops.loop"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="loop",
            name="latest",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.looprevision"
            ),
        ),
        migrations.AddField(
            model_name="iteration",
            name="loop_revision",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="loops.looprevision"
            ),
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("receiver", models.CharField(max_length=64)),
                ("subject", models.CharField(max_length=200)),
                ("text", models.TextField()),
                ("path", models.CharField(max_length=200)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=loops.models.held.at_once, null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("failure", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "item",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="notices",
                        to="loops.escalation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PreflightRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("base", models.TextField(blank=True)),
                ("taken", models.BooleanField(default=False)),
                ("report", models.JSONField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "revision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="loops.looprevision"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Publication",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step", models.CharField(blank=True, db_index=True, max_length=20)),
                ("holder", models.CharField(blank=True, max_length=64)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=loops.models.held.at_once)),
                ("mode", models.CharField(max_length=20)),
                ("branch", models.TextField(blank=True)),
                ("unaided", models.BooleanField(default=False)),
                ("published_at", models.DateTimeField(db_index=True, null=True)),
                ("reviewed_by", models.CharField(blank=True, max_length=150)),
                (
                    "artifact",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="publication", to="loops.artifact"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("active", models.BooleanField(default=True)),
                ("timing", models.JSONField(default=dict)),
                ("next_fire_at", models.DateTimeField(db_index=True, null=True)),
                ("refused_at", models.DateTimeField(null=True)),
                ("refused_why", models.TextField(blank=True)),
                ("deliveries", models.JSONField(default=list)),
                ("skipped_in_a_row", models.PositiveIntegerField(default=0)),
                (
                    "loop",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="triggers", to="loops.loop"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Firing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step", models.CharField(blank=True, db_index=True, max_length=20)),
                ("holder", models.CharField(blank=True, max_length=64)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=loops.models.held.at_once)),
                ("key", models.CharField(max_length=255)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("started", "Started"),
                            ("duplicate", "Duplicate"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=20,
                    ),
                ),
                ("code", models.CharField(blank=True, max_length=20)),
                ("reason", models.TextField(blank=True)),
                ("count", models.PositiveBigIntegerField(default=1)),
                ("last_key", models.CharField(blank=True, max_length=255)),
                ("event", models.CharField(blank=True, max_length=100)),
                ("payload_text", models.TextField(blank=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "goal",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="firing", to="loops.goal"
                    ),
                ),
                (
                    "trigger",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="firings", to="loops.trigger"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CheckResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                (
                    "variant",
                    models.CharField(
                        choices=[("base", "Base"), ("artifact", "Artifact"), ("protected", "Protected")], max_length=20
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=1)),
                ("commit", models.CharField(max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("recipe", models.CharField(max_length=64)),
                ("status", models.CharField(max_length=20)),
                ("detail", models.TextField(blank=True)),
                ("tolerated", models.BooleanField(default=False)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("exit_code", models.IntegerField(null=True)),
                ("output", models.TextField(blank=True)),
                ("tests", models.JSONField(null=True)),
                ("cases", models.JSONField(null=True)),
                ("sandbox", models.CharField(max_length=20)),
                ("seconds", models.FloatField(default=0)),
                (
                    "iteration",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="check_results", to="loops.iteration"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("iteration", "name", "variant", "attempt"), name="one_result_per_check_run"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=loops.models.execution.execution_id, max_length=36, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.PositiveIntegerField(default=1)),
                ("role", models.CharField(default="agent", max_length=20)),
                ("check_name", models.CharField(blank=True, max_length=64)),
                ("host", models.CharField(blank=True, max_length=100)),
                ("status", models.CharField(db_index=True, default="pending", max_length=20)),
                ("sandbox", models.CharField(default="none", max_length=20)),
                ("prompt", models.TextField(blank=True)),
                ("cursor", models.PositiveBigIntegerField(default=0)),
                ("ended_with", models.JSONField(null=True)),
                ("tokens", models.PositiveBigIntegerField(null=True)),
                ("cost", models.PositiveBigIntegerField(null=True)),
                ("cost_source", models.CharField(default="unknown", max_length=20)),
                ("metered", models.BooleanField(default=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField(null=True)),
                ("heard_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "harness",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="executions", to="harnesses.harness"
                    ),
                ),
                (
                    "iteration",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="executions", to="loops.iteration"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["harness", "-heard_at"], name="last_contact_of_a_harness")],
            },
        ),
        migrations.AddConstraint(
            model_name="escalation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None)), fields=("goal",), name="one_open_escalation_per_goal"
            ),
        ),
        migrations.AddConstraint(
            model_name="artifact",
            constraint=models.UniqueConstraint(fields=("goal", "commit"), name="one_artifact_per_commit"),
        ),
        migrations.AddConstraint(
            model_name="goalrevision",
            constraint=models.UniqueConstraint(fields=("goal", "number"), name="one_goal_revision_per_number"),
        ),
        migrations.AddIndex(
            model_name="goal",
            index=models.Index(fields=["state", "due_at"], name="goals_by_state"),
        ),
        migrations.AddIndex(
            model_name="goal",
            index=models.Index(fields=["loop", "-created_at"], name="goals_of_a_loop"),
        ),
        migrations.AddIndex(
            model_name="goal",
            index=models.Index(fields=["-created_at", "id"], name="goals_newest_first"),
        ),
        migrations.AddConstraint(
            model_name="goal",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("loop", "idempotency_key"),
                name="one_goal_per_idempotency_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="looprevision",
            constraint=models.UniqueConstraint(fields=("loop", "number"), name="one_loop_revision_per_number"),
        ),
        migrations.AddConstraint(
            model_name="iteration",
            constraint=models.UniqueConstraint(fields=("goal", "sequence"), name="one_iteration_per_sequence"),
        ),
        migrations.AddConstraint(
            model_name="iteration",
            constraint=models.UniqueConstraint(
                condition=models.Q(("settled_at", None)), fields=("goal",), name="one_unsettled_iteration_per_goal"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(fields=("receiver", "subject"), name="one_notice_per_subject"),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.UniqueConstraint(fields=("loop", "name"), name="one_trigger_per_name"),
        ),
        migrations.AddIndex(
            model_name="firing",
            index=models.Index(fields=["trigger", "created_at"], name="firings_by_time"),
        ),
        migrations.AddIndex(
            model_name="firing",
            index=models.Index(fields=["trigger", "digest"], name="firings_by_digest"),
        ),
        migrations.AddConstraint(
            model_name="firing",
            constraint=models.UniqueConstraint(
                condition=models.Q(("outcome__in", ["pending", "started"])),
                fields=("trigger", "key"),
                name="one_acted_on_firing_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="firing",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("goal", None), ("outcome", "started"), _negated=True),
                    models.Q(("outcome", "skipped"), ("reason", ""), _negated=True),
                ),
                name="a_firing_has_a_goal_or_a_reason",
            ),
        ),
    ]
