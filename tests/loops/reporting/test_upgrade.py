"""The migration that corrects stored figures, on rows that are put back as the last release left them."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from loops.models import Execution, Publication, Spent, Trigger
from loops.reporting import result_counts
from tests.loops.cycle.prompt.support import REPORTS, writes
from tests.support.tower import FIX

pytestmark = [pytest.mark.slow, pytest.mark.portable]

migration = import_module("loops.migrations.0013_correct_figures")


def test_only_a_report_that_had_no_receiver_stops_counting_as_published(tower):
    for name, receivers in (("heard", ["chat"]), ("unheard", None)):
        goal = tower.run(writes("REPORT", "Findings"), name=name, publish="notice", notify=receivers, **REPORTS)
        tower.answer(goal, "approve")
    Publication.objects.update(mode="notice")
    migration.unpublish_unsent_reports(apps, None)
    assert result_counts.count_by_loop() == {"heard": (1, 1), "unheard": (1, 0)}


def test_only_a_refusal_with_a_later_delivery_is_cleared(tower):
    hooks = [{"name": name, "webhook": "github", "secret": "hook"} for name in ("mended", "broken")]
    loop, now = tower.loop(FIX, triggers=hooks), timezone.now()
    Trigger.objects.update(refused_at=now, refused_why="The signature is wrong.")
    for name, hours in (("mended", 1), ("broken", -1)):
        at = now + timedelta(hours=hours)
        loop.triggers.get(name=name).firings.create(key="a", outcome="skipped", reason="ping", last_at=at)
    migration.clear_old_refusals(apps, None)
    assert [trigger.name for trigger in Trigger.objects.exclude(refused_at=None)] == ["broken"]


def test_a_run_that_never_started_leaves_the_daily_totals(tower):
    tower.run("true", FIX)
    first = Execution.objects.earliest("started_at")
    Execution.objects.filter(pk=first.pk).update(ended_with=first.ended_with | {"started": False})
    migration.uncount_runs_that_never_started(apps, None)
    assert list(Spent.objects.values_list("runs", "unknown")) == [(1, 1)]
