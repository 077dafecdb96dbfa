"""How long an ended goal's data is kept, and the removal of what is older from the database."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q, QuerySet
from django.utils import timezone

from loops.engine import goal_state
from loops.models import Escalation, Firing, FiringCheckpoint, Goal, Iteration, Look, Reply
from receipts import events
from receipts.models import Event

# The kind of the event that stays in place of those that were removed.
EXPIRED = "expired"
# A tracker's cached reply is deleted after this long. One that is still in use is then fetched again in full.
KEEP_REPLIES_DAYS = 7
BATCH = 500
# Seconds between two full batches, so that a writer that waits for SQLite gets its turn.
PAUSE_SECONDS = 0.05


def expire_events(should_continue: Callable[[], bool] = lambda: True) -> int:
    """Removes the old events of goals that ended long ago, and returns how many.

    It also removes old payloads of skipped deliveries, cached replies and firing checkpoints.
    """
    cutoff = days_ago(settings.KEEP_EVENTS_DAYS)
    # A skipped delivery's payload is kept only to be looked at.
    Firing.objects.filter(outcome=Firing.Outcome.SKIPPED, created_at__lt=cutoff).exclude(payload_text="").update(
        payload_text=""
    )
    Reply.objects.filter(stored_at__lt=days_ago(KEEP_REPLIES_DAYS)).delete()
    _thin_checkpoints()
    old = Event.objects.filter(at__lt=cutoff).exclude(kind=EXPIRED)
    due = Iteration.objects.filter(Exists(old.filter(stream=OuterRef("pk"))), goal__in=ended_before(cutoff))
    removed = 0
    for stream, goal_id in list(due.exclude(settled_at=None).values_list("pk", "goal")):
        while should_continue() and (count := _expire_a_batch(old.filter(stream=stream), stream, goal_id, cutoff)):
            removed += count
            time.sleep(PAUSE_SECONDS * count / BATCH)
    return removed


def _thin_checkpoints() -> None:
    """Deletes the old firing checkpoints that no user's digest can need.

    A digest needs each firing's last checkpoint before the digest's start. Recent checkpoints are all kept, since a
    user's first digest can start at any recent minute.
    """
    # The margin is for a first digest that is being made now.
    cutoff = timezone.now() - Look.FIRST_PERIOD - Look.VISIT
    starts = {moment for look in Look.objects.values_list("since", "at") for moment in look if moment < cutoff}
    remaining = FiringCheckpoint.objects.all()
    for start in sorted({*starts, cutoff}):
        before = remaining.filter(at__lt=start)
        before.exclude(pk__in=before.values("firing").annotate(last=Max("id")).values("last")).delete()
        remaining = FiringCheckpoint.objects.filter(at__gte=start)


def expired_through(stream: str) -> int:
    """Returns the position up to which retention removed the stream's events, or 0.

    An event that is missing after that position was not removed by retention.
    """
    trace = Event.objects.filter(stream=stream, kind=EXPIRED).order_by("position").last()
    return int(trace.data["through"]) if trace else 0


@transaction.atomic
def _expire_a_batch(old: QuerySet[Event], stream: str, goal_id: str, cutoff: datetime) -> int:
    if not lock_if_ended(goal_id, cutoff):
        return 0
    last = old.aggregate(last=Max("position"))["last"] or 0
    if last > expired_through(stream):
        days = settings.KEEP_EVENTS_DAYS
        text = f"Events up to number {last} were removed, as the goal had ended more than {days:g} days before."
        events.record(stream, EXPIRED, through=last, days=days, text=text)
    return Event.objects.filter(pk__in=list(old.order_by("position").values_list("pk", flat=True)[:BATCH])).delete()[0]


def days_ago(days: float) -> datetime:
    return timezone.now() - timedelta(days=days)


def ended_before(cutoff: datetime) -> QuerySet[Goal]:
    """Returns the goals that ended before the cutoff.

    A goal does not count until its last inbox item was closed, too.
    """
    asking = Escalation.objects.filter(Q(closed_at=None) | Q(closed_at__gte=cutoff), goal=OuterRef("pk"))
    return Goal.objects.filter(~Exists(asking), state__in=Goal.ENDED, changed_at__lt=cutoff)


def lock_if_ended(goal_id: str, cutoff: datetime) -> bool:
    """Locks the goal, and returns whether it ended before the cutoff.

    Revising and continuing a goal take the same lock, so neither can overlap with a removal.
    """
    goal_state.lock(goal_id)
    return ended_before(cutoff).filter(pk=goal_id).exists()
