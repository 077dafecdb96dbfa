"""Keeps each trigger's next fire, and turns the slots that are due into firings."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from django.db import transaction
from django.utils import timezone

from loops.definitions.triggers import Trigger as Spec
from loops.models import Firing, Installation, Loop, Poll, Ticket, Trigger
from loops.models.held import at_once
from loops.text import plural
from loops.trackers import scope
from loops.triggers import firings

# A slot is missed once it is this late: a quarter of the time to the next one, within these bounds in seconds.
LEAST_GRACE, MOST_GRACE = 2.5, 10.0
# Triggers in one transaction, so that claims and answers get their turn when many are due at once.
BATCH = 100


def sync(loop: Loop) -> None:
    """Follows the loop's latest revision. A trigger whose timing is unchanged keeps its next fire."""
    specs, now = loop.revision.definition.triggers, timezone.now().replace(microsecond=0)
    loop.triggers.exclude(name__in=[spec.name for spec in specs]).update(active=False, next_fire_at=None)
    # A queue's scope may be another now, so a poll that is under way is dropped. That of a removed one ends itself.
    Poll.objects.filter(trigger__loop=loop).update(holder="", due_at=at_once(), list_due_at=at_once())
    for spec in specs:
        if loop.archived_at and not spec.webhook:
            continue
        trigger, _ = loop.triggers.get_or_create(name=spec.name)
        if spec.queue:
            Poll.objects.update_or_create(trigger=trigger, defaults={"step": Poll.POLL, "secret": spec.secret})
        if not trigger.active or trigger.timing != spec.timing:
            trigger.active, trigger.timing, trigger.next_fire_at = True, spec.timing, spec.next_after(now)
            trigger.save()
    if loop.archived_at:
        # Its webhooks stay, so that each delivery is recorded with the reason why it started nothing.
        webhooks = [spec.name for spec in specs if spec.webhook]
        loop.triggers.exclude(name__in=webhooks).update(active=False, next_fire_at=None)
        Poll.objects.filter(trigger__loop=loop).update(step="", failure="")
    else:
        _hand_on_tickets(loop)


def _hand_on_tickets(loop: Loop) -> None:
    """Those of a removed trigger go to one that would have taken the item too, as after a renaming."""
    specs = loop.revision.definition.queues
    left = Ticket.objects.filter(trigger__loop=loop).exclude(trigger__name__in=[spec.name for spec in specs])
    for goal_id, issue, item, place in left.values_list("goal", "goal__issue", "data", "taken_as") if specs else ():
        ours = (spec for spec in specs if scope.issue_of(spec, item["id"]) == issue)
        if heir := next((spec for spec in ours if not scope.outside(spec, scope.Place(*place))), None):
            Ticket.objects.filter(goal=goal_id).update(trigger=loop.triggers.get(name=heir.name))


def fire_due() -> None:
    """A slot's firing and the move to the next slot are one transaction, so no crash or second tick repeats it."""
    now = timezone.now()
    due = Trigger.objects.filter(next_fire_at__lte=now).select_related("loop__latest").order_by("next_fire_at")
    while due.exists():
        with transaction.atomic():
            stopper = Installation.lock().stopped_by
            slots, moving = [], defaultdict(list)
            for trigger in due[:BATCH]:
                spec = trigger.loop.revision.definition.trigger(trigger.name)
                assert spec is not None
                times, following = _slots(trigger, spec, now)
                slots += [(Firing(trigger=trigger, key=key_of(slot)), spec) for slot in times]
                moving[following].append(trigger.pk)
            firings.admit_slots(slots, stopper)
            for following, ids in moving.items():
                Trigger.objects.filter(pk__in=ids).update(next_fire_at=following)


def key_of(slot: datetime) -> str:
    return slot.astimezone(UTC).isoformat(timespec="milliseconds" if slot.microsecond else "seconds")[:-6] + "Z"


def _slots(trigger: Trigger, spec: Spec, now: datetime) -> tuple[list[datetime], datetime | None]:
    """Those to act on, and the next one. Missed ones are recorded."""
    first = trigger.next_fire_at
    assert first is not None
    following = spec.next_after(first)
    grace = min(max((following - first).total_seconds() / 4 if following else MOST_GRACE, LEAST_GRACE), MOST_GRACE)
    on_time_from = now - timedelta(seconds=grace)
    count, latest = spec.slots(first, now)
    if first >= on_time_from:
        slots = [first, *takewhile(lambda slot: slot <= now, spec.times_after(first))]
    elif latest >= on_time_from or spec.missed == "latest":
        slots = [latest]
        if count > 1:
            _record_missed(trigger, first, *spec.slots(first, latest - timedelta(microseconds=1)))
    else:
        slots = []
        _record_missed(trigger, first, count, latest)
    return slots, following if latest == first else spec.next_after(latest)


def _record_missed(trigger: Trigger, first: datetime, count: int, last: datetime) -> None:
    """One firing for the whole outage."""
    which = (
        f"{plural(count, 'slot')} from {key_of(first)} to {key_of(last)}" if count > 1 else f"the slot {key_of(first)}"
    )
    missed = Firing(trigger=trigger, key=key_of(first), last_key=key_of(last), count=count)
    firings.skip(missed, firings.Skip("missed", f"Looptower was not running for {which}."))
