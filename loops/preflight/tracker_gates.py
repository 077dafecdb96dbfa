"""Asks the forge and each queue what a pass would find. It only reads."""

from collections.abc import Callable, Iterator
from functools import partial

from loops.definitions.forges import Forge
from loops.definitions.triggers import Trigger as Spec
from loops.engine import queue_eligibility
from loops.engine.queue_eligibility import READY
from loops.errors import Problem
from loops.installation import connections
from loops.models import Loop
from loops.preflight.report import Gate
from loops.text import first_line, listed
from loops.trackers import scope
from loops.trackers.interface import Queue


def check_trackers(loop: Loop) -> Iterator[Gate]:
    definition = loop.revision.definition
    if definition.github and (definition.forge or definition.publish == "pull_request"):
        pushes = definition.has_own_branch or definition.publish == "push"
        ask = partial(_forge, definition.github, pushes=pushes)
        yield _asking("forge", ask, "What needs the forge, such as a pull request, will fail.")
    for spec in definition.queues:
        name = f"queue {spec.name}" if len(definition.queues) > 1 else "queue"
        yield _asking(name, partial(_queue, loop, spec), f"The trigger {spec.name} may miss or fail to take items.")


def _asking(name: str, ask: Callable[[], str], consequence: str) -> Gate:
    """A dispatch does not ask these gates, so their failure blocks none."""
    try:
        return Gate(name, "passed", ask())
    except Problem as problem:
        return Gate(name, "failed", str(problem), blocks=False, consequence=consequence)


def _forge(forge: Forge, *, pushes: bool) -> str:
    if connections.forge(forge).can_push() is False and pushes:
        raise Problem(f"The token in {forge.secret!r} may not push to {forge.project}. Store one with write access.")
    return f"The token in {forge.secret!r} is accepted for {forge.project}."


def _require_states(spec: Spec, queue: Queue) -> None:
    """A filter on a state that does not exist matches nothing, and says nothing."""
    known, named = queue.states(), [("states", state) for state in spec.states]
    if not (spec.states or any(scope.among(state, known) for state in spec.wanted_states)):
        named = [("states", state) for state in spec.wanted_states]
    # On GitHub these two are labels, which are made on first use.
    if spec.queue == "linear":
        named += [("on_start", spec.on_start), ("on_publish", spec.on_publish)]
    if wrong := [f"{name!r} (`{key}`)" for key, name in named if name and not scope.among(name, known)]:
        raise Problem(f"{spec.project} has no state {' or '.join(wrong)}. Its states are {listed(known, 30)}.")


def _queue(loop: Loop, spec: Spec) -> str:
    trigger, queue = loop.triggers.get(name=spec.name), connections.queue(spec)
    _require_states(spec, queue)
    listing = queue_eligibility.judge_items(trigger, spec, queue.items(spec.labels, spec.wanted_states))
    if not listing:
        return f"{spec.project} has no item with these labels and states, so nothing would be claimed."
    (room, why_no_more), lines = queue_eligibility.room(loop, spec), list[str]()
    others = {each.item.id: each for each in listing}
    for standing in queue_eligibility.reread(trigger, spec, queue, listing) if room else ():
        others[standing.item.id] = standing
        if standing.code == READY:
            lines.append(f"Would claim {standing.item.identifier}: {first_line(standing.item.title, 100)}")
            del others[standing.item.id]
        if len(lines) == room:
            break
    by_reason: dict[str, list[str]] = {}
    # Those that only wait are the many, and come last.
    for each in sorted(others.values(), key=lambda each: each.code == READY):
        reason = f"It waits for its turn: {why_no_more}." if each.code == READY else each.reason
        by_reason.setdefault(reason, []).append(each.item.identifier)
    passed_over = [f"{reason} Not claimed: {', '.join(names)}" for reason, names in by_reason.items()]
    return "\n".join([*(lines or ["Nothing would be claimed."]), *passed_over])
