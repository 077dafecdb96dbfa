"""Finds the work that is due, from the database alone. This is why a lost message costs only a second."""

from collections import Counter
from collections.abc import Iterator

from django.utils import timezone

from loops.cycle.claim.claim import due_goals
from loops.engine import leases
from loops.installation import heartbeats
from loops.installation.nudge import EXECUTE, nudge, queues
from loops.models import Heartbeat, Iteration
from loops.models.held import Held


def sweep() -> None:
    release_the_dead()
    # A queue that nobody reads would only fill up.
    read = {queue for beat in heartbeats.alive() for queue in queues(beat.role, beat.host)}
    if EXECUTE in read and due_goals().exists():
        nudge("claim", queue=EXECUTE)
    woken = Counter[str]()
    for row in due():
        woken[row.step] += 1
        # A worker that is woken for one of these goes on to the others.
        if leases.queue_of(row) in read and not (row.step in (*leases.STARTS, *leases.CALLS) and woken[row.step] > 4):
            leases.wake(row)


def release_the_dead() -> None:
    """Frees the steps of workers that are gone. The attempt stays counted."""
    heartbeats.forget_the_dead()
    for rows in leases.unfinished():
        orphaned = rows.exclude(holder="").exclude(holder__in=Heartbeat.objects.values("id"))
        if orphaned.exists():
            orphaned.update(holder="")


def due() -> Iterator[Held]:
    for rows in leases.unfinished():
        yield from rows.filter(holder="", due_at__lte=timezone.now()).exclude(step__in=Iteration.FOLLOWED)
