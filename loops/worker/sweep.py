"""Finds due work from the database alone, and wakes workers for it. So a lost message costs only a second."""

from collections import Counter
from collections.abc import Iterator

from django.utils import timezone

from loops.cycle.claim.claim import due_goals
from loops.engine import leases
from loops.installation import heartbeats
from loops.installation.nudge import EXECUTE, nudge, queues
from loops.models import Heartbeat, Iteration
from loops.models.held import Leased


def sweep() -> None:
    release_dead_workers_leases()
    # Only queues that a live worker reads get messages, since any other would only fill up.
    served_queues = {queue for beat in heartbeats.alive() for queue in queues(beat.role, beat.host)}
    if EXECUTE in served_queues and due_goals().exists():
        nudge("claim", queue=EXECUTE)
    woken = Counter[str]()
    for row in due():
        woken[row.step] += 1
        # A worker that is woken for one start or tracker call goes on to all that are due, so four messages are enough.
        if leases.queue_of(row) in served_queues and not (
            row.step in (*leases.STARTS, *leases.CALLS) and woken[row.step] > 4
        ):
            leases.wake(row)


def release_dead_workers_leases() -> None:
    """Releases the leases of workers that are gone. Each such attempt stays counted."""
    heartbeats.delete_dead_workers()
    for rows in leases.unfinished():
        orphaned = rows.exclude(holder="").exclude(holder__in=Heartbeat.objects.values("id"))
        if orphaned.exists():
            orphaned.update(holder="")


def due() -> Iterator[Leased]:
    for rows in leases.unfinished():
        yield from rows.filter(holder="", due_at__lte=timezone.now()).exclude(step__in=Iteration.FOLLOWED)
