"""Skips that share a firing are counted by when they happened."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from loops.installation import digest_visits
from loops.models import Firing, FiringCheckpoint
from loops.reporting import digest
from loops.triggers import firings
from loops.worker import retention
from tests.loops.views.reading import words
from tests.support.tower import FIX

pytestmark = pytest.mark.portable

PAUSED = firings.Skip("paused", "ada paused this loop.")


@pytest.fixture
def trigger(clock, tower):
    return tower.loop(FIX, triggers=[{"name": "daily", "every": "1d"}]).triggers.get()


@transaction.atomic
def skip(trigger, times, **options):
    for _ in range(times):
        firings.skip(Firing(trigger=trigger, key="slot"), PAUSED, **options)


def test_a_second_digest_counts_only_the_skips_since_the_first(clock, trigger, operator):
    skip(trigger, 164)
    assert "Skipped164" in words(operator.get("/away/"))
    skip(trigger, 4)
    clock.shift(timedelta(hours=1))
    skip(trigger, 6)
    shown = words(operator.get("/away/"))
    assert "Skipped10" in shown and "10 times" in shown
    assert Firing.objects.count() == 100 and "All 174" in words(operator.get("/loops/fix/firings/"))


def test_a_first_digest_counts_only_the_last_day(clock, trigger):
    for _ in range(10):
        skip(trigger, 3, as_one=True)
        clock.shift(timedelta(hours=5))
    assert (Firing.objects.count(), digest.summarise("new").skipped) == (1, 12)


def test_a_firing_that_was_pending_during_a_visit_is_in_the_next_digest(clock, trigger):
    pending = trigger.firings.create(key="slot", outcome="pending")
    digest_visits.record_visit("ben")
    firings.skip(pending, PAUSED)
    clock.shift(timedelta(hours=1))
    assert digest.summarise("ben").skipped == 1


def test_upkeep_thins_the_checkpoints_and_changes_no_digest(clock, trigger):
    for hour in range(72):
        skip(trigger, 2, as_one=True)
        if hour in (5, 20):
            digest_visits.record_visit(f"at {hour}")
        clock.shift(timedelta(hours=1))
    clock.move_to(timezone.now() - timedelta(minutes=20))
    retention.expire_events()
    assert [digest.summarise(user).skipped for user in ("at 5", "at 20", "new")] == [132, 102, 48]
    assert FiringCheckpoint.objects.count() < 30
