"""One turn of a queue trigger: its open goals' items, then the list, then new goals."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from loops.definitions.triggers import Trigger as Spec
from loops.engine import leases, queue_eligibility
from loops.engine.leases import Lease
from loops.errors import Problem, Refused
from loops.goals import tracker_sync
from loops.installation import connections, secrets
from loops.models import Firing, Goal, Installation, Poll, Ticket, Trigger, Write
from loops.trackers import scope
from loops.trackers.errors import RateLimited
from loops.trackers.interface import Item, Queue
from loops.triggers import firings
from loops.triggers.firings import Skip
from loops.triggers.queues import queue_dispatch
from loops.triggers.schedules import key_of

# Of a credential's quota, lists may use this much, and reading single items as much as the second. The rest is for
# writing, and for whatever else has the token.
FOR_LISTS, FOR_ITEMS = 0.5, 0.25
MOST_DEPARTURES = 50


def poll(lease: Lease[Poll]) -> None:
    trigger = lease.row.trigger
    spec = trigger.loop.revision.definition.trigger(trigger.name)
    if not (spec and spec.queue) and _has_ended(lease):
        return
    sharing, wait, failure = (
        Poll.objects.filter(step=Poll.POLL, secret=lease.row.secret).count(),
        _interval(trigger),
        "",
    )
    try:
        spent = _take_turn(lease, spec, sharing) if spec and spec.queue else 0.0
        # Goals from before the trigger was removed, or named another tracker, keep the scope that they were taken in.
        for former in {each.spec.source: each.spec for each in _open(trigger) if each.spec != spec}.values():
            queue = connections.queue(former)
            _follow(trigger, former, queue)
            spent += queue.spent
        wait = max(wait, 3600 * spent * sharing / FOR_ITEMS)
    except RateLimited as limit:
        wait, failure = max(wait, leases.seconds_until(limit)), str(limit)
        _record(trigger, Skip("rate_limit", failure))
    except Problem as problem:
        give_up(lease, secrets.redact(str(problem)))
        return
    lease.repeat(wait, failure=failure)


def give_up(lease: Lease[Poll], detail: str) -> None:
    """Only of this turn. A failed poll says nothing about any item, so no goal is touched."""
    trigger = lease.row.trigger
    _record(trigger, Skip("failed_poll", detail))
    lease.repeat(_interval(trigger), failure=detail)


def _take_turn(lease: Lease[Poll], spec: Spec, sharing: int) -> float:
    """Returns the share of the quota that went on single items."""
    trigger, queue = lease.row.trigger, connections.queue(spec)
    _follow(trigger, spec, queue)
    if lease.row.list_due_at <= timezone.now():
        _list(lease, spec, sharing)
    _note_departures(trigger, spec, queue)
    try:
        queue_dispatch.fill_room(trigger, spec, queue)
    except Skip as reason:
        _record(trigger, reason)
    return queue.spent


@transaction.atomic
def _has_ended(lease: Lease[Poll]) -> bool:
    """Ends a removed trigger's poll once it has no open goal. A goal that is reopened starts it again."""
    Installation.lock()
    if is_idle := not _open(lease.row.trigger).exists():
        lease.advance("", failure="")
    return is_idle


def _open(trigger: Trigger) -> QuerySet[Ticket]:
    return trigger.tickets.exclude(goal__state__in=Goal.ENDED).select_related("goal__loop__latest")


def _interval(trigger: Trigger) -> float:
    spec = trigger.loop.revision.definition.trigger(trigger.name)
    return spec.poll if spec and spec.queue else min((each.spec.poll for each in _open(trigger)), default=0)


def _follow(trigger: Trigger, spec: Spec, queue: Queue) -> None:
    for ticket, item in _read(spec, queue, _open(trigger)):
        if item != ticket.item or tracker_sync.is_news(ticket, item):
            # While its commit is being pushed, it is too late. The next poll looks again.
            with suppress(Refused):
                tracker_sync.follow(ticket.goal_id, item)


def _list(lease: Lease[Poll], spec: Spec, sharing: int) -> None:
    queue, started = connections.queue(spec), timezone.now()
    try:
        items = queue.items(spec.labels, spec.wanted_states)
    finally:
        lease.mine.update(list_due_at=started + timedelta(hours=queue.spent * sharing / FOR_LISTS))
    with lease.writing():
        queue_eligibility.keep(lease.row.trigger, spec, items)
        lease.mine.update(listed_at=started)


def _note_departures(trigger: Trigger, spec: Spec, queue: Queue) -> None:
    """An item that has been out of scope is worked again when it comes back.

    Its absence from a list proves nothing, since pages shift while they are read. So it is asked for by id.
    """
    is_listed = Exists(trigger.items.filter(issue=OuterRef("goal__issue"), listed=True))
    is_being_moved = Exists(Write.objects.filter(goal=OuterRef("goal"), kind=Write.Kind.MARK, step=Write.WRITE))
    absent = trigger.tickets.filter(~is_listed, ~is_being_moved, goal__state__in=Goal.ENDED, left="")
    for ticket, item in _read(spec, queue, absent.order_by("-goal__changed_at")[:MOST_DEPARTURES]):
        if outside := scope.outside(spec, item):
            absent.filter(pk=ticket.pk).update(left=outside.code)


def _read(spec: Spec, queue: Queue, among: QuerySet[Ticket]) -> list[tuple[Ticket, Item | None]]:
    """Each ticket with its item as it is now. The trigger may have named another tracker when a goal began."""
    ours = [each for each in among.select_related("goal") if each.goal.issue == scope.issue_of(spec, each.item.id)]
    found = queue.read([each.item.id for each in ours]) if ours else {}
    return [(each, found.get(each.item.id)) for each in ours]


@transaction.atomic
def _record(trigger: Trigger, reason: Skip) -> None:
    Installation.lock()
    firings.skip(Firing(trigger=trigger, key=key_of(timezone.now().replace(microsecond=0))), reason, as_one=True)
