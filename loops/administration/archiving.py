"""Archiving a loop, which takes it out of use and keeps its history."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from loops.errors import Refused
from loops.goals import goal_actions
from loops.installation import audit_log
from loops.models import Escalation, Goal, Installation, Loop
from loops.text import listed, plural
from loops.triggers import schedules


def unfinished_goals(loop: Loop) -> QuerySet[Goal]:
    """The loop's goals that are under way or wait for a person, oldest first."""
    has_open_item = Exists(Escalation.objects.filter(goal=OuterRef("pk"), closed_at=None))
    return loop.goals.filter(Q(state__in=Goal.OPEN) | has_open_item).order_by("created_at")


@transaction.atomic
def archive(loop: Loop, *, by: str, may_cancel: Collection[str] = ()) -> Loop:
    """Archives the loop and cancels its unfinished goals. Raises Refused unless `may_cancel` has all their ids."""
    Installation.lock()
    loop = Loop.objects.select_related("latest").get(pk=loop.pk)
    if loop.archived_at:
        return loop
    unfinished = list(unfinished_goals(loop).values_list("id", flat=True))
    if others := [goal_id for goal_id in unfinished if goal_id not in may_cancel]:
        raise Refused(
            f"{loop.name} has {plural(len(others), 'unfinished goal')}: {listed(others)}. "
            "Finish or cancel each before you archive the loop."
        )
    for goal_id in unfinished:
        goal_actions.cancel(goal_id, by=by)
    loop.archived_at, loop.archived_by = timezone.now(), by
    return _save(loop, by, "Archived it.")


@transaction.atomic
def unarchive(loop: Loop, *, by: str) -> Loop:
    """Brings the loop back at the level that it had. Its schedules start again from now."""
    Installation.lock()
    loop = Loop.objects.select_related("latest").get(pk=loop.pk)
    if not loop.archived_at:
        return loop
    loop.archived_at, loop.archived_by = None, ""
    return _save(loop, by, "Unarchived it.")


def _save(loop: Loop, by: str, change: str) -> Loop:
    loop.save(update_fields=["archived_at", "archived_by"])
    schedules.sync(loop)
    audit_log.record(by, audit_log.Area.LOOP, loop.name, change)
    return loop
