"""Celery's tasks. Each takes ids, and is safe to run twice."""

from celery import shared_task

from loops import cycle, heartbeats, reconcile, sweep, worker
from loops.claim.claiming import claim_due


@shared_task(name="loops.tick")
def tick() -> None:
    if heartbeats.record_tick():
        reconcile.look_for_lost_hosts()
        sweep.sweep()


@shared_task(name="loops.claim")
def claim() -> None:
    claim_due()


@shared_task(name="loops.step")
def step(name: str, row_id: str | int) -> None:
    cycle.take_step(name, row_id, worker.current())
