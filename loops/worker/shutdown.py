"""Ends this host's agents at shutdown and stores their work, so that the next start goes on from that work."""

import time

from django.conf import settings

from harnesses import control
from harnesses.protocol.job import Status
from loops.engine import executions, leases
from loops.installation import heartbeats
from loops.models import Heartbeat, Iteration
from loops.worker import routing, run_monitor

DRAIN_TIMEOUT_SECONDS = 30.0


def drain() -> int:
    """Ends this host's agents and stores their work.

    Returns how many it ended. Call it after the workers have stopped.
    """
    started = [execution for execution in executions.running_here() if executions.has_started(execution)]
    why = f"Looptower was shut down on the host {settings.HOST}."
    for execution in started:
        control.cancel(executions.folder_of(execution.id), Status.INTERRUPTED, why)
    unfinished = executions.running_here().filter(pk__in=[execution.pk for execution in started])
    deadline = time.monotonic() + DRAIN_TIMEOUT_SECONDS
    while unfinished.exists() and time.monotonic() < deadline:
        run_monitor.follow()
        time.sleep(0.05)

    heartbeats.delete_dead_workers()
    heartbeat = heartbeats.HeartbeatWriter(Heartbeat.Role.EXECUTE)
    try:
        unstored = Iteration.objects.filter(step=Iteration.Step.COLLECT, host=settings.HOST)
        leases.release_orphans(unstored, Heartbeat.objects.all())
        for iteration_id in list(unstored.values_list("id", flat=True)):
            routing.take_step(Iteration.Step.COLLECT, iteration_id, leases.Worker(heartbeat.id))
    finally:
        heartbeat.end()
    return len(started)
