from typing import Any

from django.db import migrations
from django.db.models import Exists, F, OuterRef


def unpublish_unsent_reports(apps: Any, schema_editor: object) -> None:
    """A report that had no receiver went nowhere, which the mode `none` says."""
    publications, notices = apps.get_model("loops", "Publication").objects, apps.get_model("loops", "Notice").objects
    sent = set(notices.filter(subject__startswith="report ").values_list("subject", flat=True))
    done = publications.filter(mode="notice").exclude(published_at=None).exclude(artifact__goal__reason="published")
    for pk, artifact in list(done.values_list("pk", "artifact")):
        if f"report {artifact}" not in sent:
            publications.filter(pk=pk).update(mode="none")


def clear_old_refusals(apps: Any, schema_editor: object) -> None:
    """A signed delivery after a refused one clears the refusal."""
    later = apps.get_model("loops", "Firing").objects.filter(trigger=OuterRef("pk"), last_at__gt=OuterRef("refused_at"))
    apps.get_model("loops", "Trigger").objects.filter(Exists(later)).update(refused_at=None, refused_why="")


def uncount_runs_that_never_started(apps: Any, schema_editor: object) -> None:
    """They were counted as runs of unknown cost, although their receipts say that they cost nothing."""
    runs = apps.get_model("loops", "Execution").objects.filter(ended_with__started=False, cost=None)
    counted = runs.exclude(started_at=None).exclude(iteration__settled_at=None)
    for loop, harness, claimed_at in counted.values_list("iteration__goal__loop", "harness", "iteration__claimed_at"):
        day = apps.get_model("loops", "Spent").objects.filter(loop=loop, harness=harness, day=claimed_at.date())
        day.filter(unknown__gt=0).update(unknown=F("unknown") - 1, runs=F("runs") - 1)


class Migration(migrations.Migration):
    dependencies = [("loops", "0012_firing_checkpoints")]

    operations = [
        migrations.RunPython(unpublish_unsent_reports, migrations.RunPython.noop),
        migrations.RunPython(clear_old_refusals, migrations.RunPython.noop),
        migrations.RunPython(uncount_runs_that_never_started, migrations.RunPython.noop),
    ]
