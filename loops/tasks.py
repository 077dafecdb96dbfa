"""Celery's tasks. Each takes ids, and is safe to run twice."""

import itertools
import logging

from celery import shared_task

from loops import cycle, heartbeats, idling, reconcile, retention, sweep, upkeep, worker
from loops.claim.claiming import claim_due
from loops.notices import sending, storing
from loops.nudge import CONTROL, nudge
from loops.preflight import asking
from loops.triggers.tick import fire_due
from loops.verify import verifying

log = logging.getLogger(__name__)

# With no work and no process missing, a tick looks at everything only this often.
EVERY_NTH_TICK = 20
_ticks = itertools.count()


@shared_task(name="loops.tick")
def tick() -> None:
    if heartbeats.record_tick() and (next(_ticks) % EVERY_NTH_TICK == 0 or idling.has_work() or heartbeats.missing()):
        reconcile.look_for_lost_hosts()
        sweep.sweep()
        fire_due()
        storing.about_workers()
        if sending.due().exists():
            nudge("notify", queue=CONTROL)


@shared_task(name="loops.notify")
def notify() -> None:
    sending.send_due()


@shared_task(name="loops.claim")
def claim() -> None:
    claim_due()


@shared_task(name="loops.step")
def step(name: str, row_id: str | int) -> None:
    cycle.take_step(name, row_id, worker.current())


@shared_task(name="loops.check_out_ahead")
def check_out_ahead(iteration_id: str) -> None:
    verifying.check_out_ahead(iteration_id, worker.current())


@shared_task(name="loops.upkeep")
def keep_up() -> None:
    upkeep.nudge_every_host()
    retention.expire_events(_goes_on)


@shared_task(name="loops.clean")
def clean() -> None:
    for failure in upkeep.clean_this_host(_goes_on).failures:
        log.warning("Clean-up will try again: %s", failure)


def _goes_on() -> bool:
    return not worker.current().stopping.is_set()


@shared_task(name="loops.preflight")
def preflight() -> None:
    asking.answer_all()
