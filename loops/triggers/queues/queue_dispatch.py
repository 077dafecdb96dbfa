"""Turns a queue's next items into goals, for a poll or for a person."""

from collections import Counter

from django.db import transaction

from loops.definitions.triggers import Trigger as Spec
from loops.engine import outbox, queue_eligibility, template_variables
from loops.engine.queue_eligibility import READY, Eligibility
from loops.errors import Invalid, Refused
from loops.goals import goal_actions, tracker_sync
from loops.installation import audit_log, connections
from loops.models import Firing, Goal, Installation, Loop, Ticket, Trigger
from loops.models.queue import ITEM
from loops.preflight.gates import examine
from loops.preflight.report import PreflightReport
from loops.text import accept, clip, listed
from loops.trackers import scope
from loops.trackers.interface import Item, Queue
from loops.triggers import firings
from loops.triggers.firings import Skip


def fill_room(trigger: Trigger, spec: Spec, queue: Queue) -> None:
    """Takes as many of the listed items as the loop has room for. Raises Skip if it may take none."""
    loop, report = trigger.loop, None
    if not queue_eligibility.room(loop, spec)[0]:
        return
    ready = [each for each in queue_eligibility.stored(trigger, spec) if each.code == READY]
    if ready:
        firings.require_allowed(loop)
    for standing in queue_eligibility.reread(trigger, spec, queue, ready):
        if standing.code != READY:
            queue_eligibility.correct(trigger, spec, standing)
            continue
        report = report or examine(loop.revision, spec.base, template_variables.of_trigger(trigger.name, "", None))
        if report.obstacles:
            raise Skip("failed_preflight", report.why_not)
        with transaction.atomic():
            Installation.lock()
            # The tracker and the preflight took time, and held no lock.
            current = Loop.objects.get(pk=loop.pk)
            firings.require_allowed(current)
            if current.latest_id != loop.latest_id or not queue_eligibility.room(loop, spec)[0]:
                return
            [standing] = queue_eligibility.judge_items(trigger, spec, [standing.item])
            if standing.code == READY and not _take_up_again(trigger, spec, standing, audit_log.TRACKER):
                by, why = f"trigger {spec.name}", f"Taken from {spec.name}."
                _record(trigger, _start(trigger, spec, standing.item, report, by=by, why=why))
        if not queue_eligibility.room(loop, spec)[0]:
            return


def dispatch(
    loop: Loop, *, by: str, text: str | None = None, base: str | None = None, issue: str | None = None, key: str = ""
) -> Goal:
    """A person starts one goal: with their text, or on a queue loop the item that they name or else the next."""
    specs, typed = loop.revision.definition.queues, accept(issue or "", "issue", 500).strip()
    if issue is not None and not typed:
        raise Invalid("The issue is empty.")
    if typed and (text is not None or not specs):
        raise Invalid("Give either a goal or an issue, not both." if specs else f"{loop.name} has no queue.")
    if text is not None or not specs:
        return goal_actions.dispatch(loop, by=by, text=text, base=base, key=key)
    if earlier := goal_actions.started_by(loop, key):
        return earlier
    goal_actions.require_dispatchable(loop)
    trigger, spec, item = _named(loop, typed) if typed else _next(loop)
    report = goal_actions.clear(loop, base or spec.base)
    with transaction.atomic():
        Installation.lock()
        if earlier := goal_actions.started_by(loop, key):
            return earlier
        [standing] = queue_eligibility.judge_items(trigger, spec, [item])
        if standing.code not in (READY, *(queue_eligibility.NEEDS_ASKING if typed else ())):
            raise Refused(f"{item.identifier} cannot be taken. {standing.reason}")
        taken_up = None if typed or key or base else _take_up_again(trigger, spec, standing, by)
        return taken_up or _start(trigger, spec, item, report, by=by, why=f"Dispatched by {by}.", key=key)


def _named(loop: Loop, typed: str) -> tuple[Trigger, Spec, Item]:
    specs = loop.revision.definition.queues
    found = [(spec, item) for spec in specs if (item := connections.queue(spec).find(typed))]
    if not found:
        raise Invalid(f"There is no item {clip(typed, 100)!r} in {listed(sorted({spec.project for spec in specs}))}.")
    spec, item = min(found, key=lambda pair: bool(scope.outside(*pair)))
    return loop.triggers.get(name=spec.name), spec, item


def _next(loop: Loop) -> tuple[Trigger, Spec, Item]:
    passed_over = Counter[str]()
    for spec in loop.revision.definition.queues:
        trigger, queue = loop.triggers.get(name=spec.name), connections.queue(spec)
        listing = queue_eligibility.judge_items(trigger, spec, queue.items(spec.labels, spec.wanted_states))
        passed_over.update(each.code for each in listing if each.code != READY)
        for standing in queue_eligibility.reread(trigger, spec, queue, listing):
            if standing.code == READY:
                return trigger, spec, standing.item
            passed_over[standing.code] += 1
    if not passed_over:
        raise Refused(f"The queue of {loop.name} has no item with its labels and states.")
    counts = listed([f"{count} {queue_eligibility.IN_SHORT[code]}" for code, count in passed_over.most_common()], 10)
    raise Refused(f"No item of {loop.name} is ready: {counts}. To see each: looptower preflight {loop.name}")


def _take_up_again(trigger: Trigger, spec: Spec, standing: Eligibility, by: str) -> Goal | None:
    """An item whose last goal still has a pull request or an inbox item goes on in that goal."""
    last = trigger.loop.goals.filter(pk=standing.goal_id).first() if standing.goal_id else None
    if last and (last.open_pull_request or last.escalations.filter(closed_at=None).exists()):
        # From here on, the scope that counts is this trigger's.
        Ticket.objects.filter(goal=last).update(**_taken_by(trigger, spec, standing.item))
        return tracker_sync.take_text(last, standing.item, by=by)
    return None


def _start(
    trigger: Trigger, spec: Spec, item: Item, report: PreflightReport, *, by: str, why: str, key: str = ""
) -> Goal:
    text, issue = item.text or item.identifier, scope.issue_of(spec, item.id)
    goal = goal_actions.start(trigger.loop, text, report, by=by, why=why, key=key, issue=issue)
    Ticket.objects.create(
        goal=goal, data=ITEM.dump_python(item, mode="json"), digest=item.digest, **_taken_by(trigger, spec, item)
    )
    outbox.about_start(goal)
    return goal


def _taken_by(trigger: Trigger, spec: Spec, item: Item) -> dict[str, object]:
    # The entry outlives its definition, so it must name its server itself.
    entry = spec.model_dump(mode="json") | {"api_url": spec.endpoint}
    return {"trigger": trigger, "taken_under": entry, "taken_as": scope.place_of(item)}


def _record(trigger: Trigger, goal: Goal) -> None:
    name = clip(str(goal.ticket), 200)
    is_first = not trigger.firings.filter(key=name, outcome=Firing.Outcome.STARTED).exists()
    key = name if is_first else f"{name} {goal.id}"
    trigger.firings.create(key=key, outcome=Firing.Outcome.STARTED, goal=goal, reason=f"started: the goal {goal.id}.")
