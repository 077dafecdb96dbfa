from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from loops.installation import heartbeats
from looptower.celery import app
from looptower.processes.beat import Scheduler


@pytest.fixture
def ticks_over(transactional_db):
    """Runs the real scheduler on a scripted clock, and counts the ticks that reach the broker."""
    with time_machine.travel(timezone.now(), tick=False) as clock, app.connection() as broker:
        scheduler = Scheduler(app)
        queue = broker.SimpleQueue("control")
        queue.clear()

        def ticks_over(seconds, after=timedelta()):
            clock.shift(after)
            scheduler.tick()
            for _ in range(seconds):
                clock.shift(1.05)
                scheduler.tick()
            return queue.clear()

        yield ticks_over
        scheduler.close()


def test_ticks_do_not_pile_up_while_no_worker_runs(ticks_over):
    assert ticks_over(5) == 0


def test_ticks_go_on_after_the_clock_is_set_back(ticks_over):
    worker = heartbeats.HeartbeatWriter("verify")
    assert ticks_over(5) == 5
    assert ticks_over(5, after=timedelta(hours=-1)) >= 5
    worker.end()
