"""1,000 loops' schedules due at once, beside a django-celery-beat task for each.

Both are timed until every message is sent and the next run is stored, with the embedded database and broker.
"""

import json
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from benchmarks.costs import rig
from benchmarks.costs.figures import Figure

COUNT = 1000


def measure(folder: Path, rounds: int) -> Iterator[Figure]:
    with rig.Site(folder / "home") as site:
        ours, theirs = zip(*site.inside("schedules", rounds), strict=True)
    yield Figure(f"{COUNT:,} schedules due at once, beside a `PeriodicTask` each", "s", ours, theirs, most_ratio=1 / 3)


def _add_loops() -> None:
    from django.db import transaction

    from loops.administration import revisions
    from loops.definitions.parser import parse
    from loops.models import Loop

    with transaction.atomic():
        for number in range(COUNT):
            triggers = [{"name": "nightly", "cron": "0 3 * * *", "timezone": "Europe/Berlin"}]
            text = rig.source(f"loop-{number}", Path("/srv/app"), "true", triggers=triggers)
            revisions.apply(revisions.Draft(parse(text), None, []), by="benchmark")
        Loop.objects.update(autonomy=Loop.Autonomy.SCHEDULED)


def _ours() -> float:
    from django.utils import timezone

    from loops.models import Firing, Trigger
    from loops.triggers.schedules import fire_due

    Firing.objects.all().delete()
    Trigger.objects.update(next_fire_at=timezone.now())
    began = time.perf_counter()
    fire_due()
    seconds = time.perf_counter() - began
    assert Firing.objects.filter(outcome=Firing.Outcome.PENDING).count() == COUNT
    return seconds


def _theirs() -> float:
    from django.utils import timezone
    from django_celery_beat.models import CrontabSchedule, PeriodicTask
    from django_celery_beat.schedulers import DatabaseScheduler

    from looptower.celery import app

    PeriodicTask.objects.all().delete()
    schedule, _ = CrontabSchedule.objects.get_or_create(minute="0", timezone="Europe/Berlin")
    fields = {"task": "fire", "crontab": schedule, "last_run_at": timezone.now() - timedelta(hours=1)}
    PeriodicTask.objects.bulk_create(PeriodicTask(name=f"loop-{number}", **fields) for number in range(COUNT))
    # It loads its tasks when it starts, which is not timed.
    scheduler = DatabaseScheduler(app)
    scheduler.populate_heap()
    began = time.perf_counter()
    while not scheduler.tick():
        pass
    scheduler.sync()
    seconds = time.perf_counter() - began
    assert PeriodicTask.objects.filter(task="fire", total_run_count=1).count() == COUNT
    return seconds


if __name__ == "__main__":
    from looptower import bootstrap

    bootstrap.open_database()
    _add_loops()
    print(json.dumps([(_ours(), _theirs()) for _ in range(int(sys.argv[1]))]))
