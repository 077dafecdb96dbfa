"""Dispatching, revising and cancelling a goal."""

import shutil

from django.conf import settings
from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from harnesses.models import Harness
from loops import heartbeats, isolation, publish, secrets, states
from loops.definitions.schema import Definition
from loops.errors import Invalid, NotFound, Refused, Stale
from loops.git import remotes
from loops.git.errors import UnknownBase
from loops.models import Goal, GoalRevision, Heartbeat, Installation, Loop
from loops.nudge import EXECUTE, nudge
from loops.text import accept, first_line

MAX_BYTES = 2 * 1024 * 1024


def find(goal_id: str) -> Goal:
    goal = Goal.objects.select_related("loop__latest").filter(pk=goal_id).first()
    if goal is None:
        raise NotFound(f"There is no goal {goal_id!r}.")
    return goal


def with_text(goals: QuerySet[Goal]) -> QuerySet[Goal]:
    """Loads each goal's `text` in the same query."""
    current = GoalRevision.objects.filter(goal=OuterRef("pk"), number=OuterRef("revision"))
    return goals.annotate(loaded_text=Subquery(current.values("text")))


def dispatch(loop: Loop, *, by: str, text: str | None = None, base: str | None = None, key: str = "") -> Goal:
    """Queues one goal. Another call with the same non-empty `key` returns that goal and starts nothing."""
    key = accept(key, "idempotency key", 255)
    same_key = loop.goals.exclude(idempotency_key="").filter(idempotency_key=key)
    if earlier := same_key.first():
        return earlier
    definition = loop.revision.definition
    text = _accept_text(_standing_goal(definition) if text is None else text)
    _require_runnable(definition)
    try:
        base_ref = remotes.resolve_base(definition.repository, accept(base or definition.base, "base", 1000) or None)
    except UnknownBase as error:
        raise (Invalid if base else Refused)(str(error)) from None
    with transaction.atomic():
        Installation.lock()
        if earlier := same_key.first():
            return earlier
        goal = loop.goals.create(
            title=first_line(text),
            idempotency_key=key,
            repository=definition.repository,
            base_ref=base_ref,
            reason="dispatched",
            detail=f"Dispatched by {by}.",
        )
        goal.revisions.create(number=1, text=text, author=by)
        nudge("claim", queue=EXECUTE)
    return goal


def warnings(loop: Loop) -> list[str]:
    """What a person who dispatches this loop should know."""
    repository = loop.revision.definition.repository
    if remotes.has_uncommitted_changes(repository):
        return [f"{repository} has uncommitted changes. The agent starts from the last commit, without them."]
    return []


@transaction.atomic
def revise(goal_id: str, text: str, *, by: str, seen_revision: int | None = None) -> Goal:
    """Gives the goal a new text, in any state. Its work is kept, but only a different tree can now complete it."""
    text = _accept_text(text)
    goal = states.lock(goal_id)
    if seen_revision not in (None, goal.revision):
        raise Stale(f"Someone revised this goal meanwhile. It is now at revision {goal.revision}.")
    if text == goal.text and goal.state not in Goal.ENDED:
        return goal
    publish.withdraw(goal)
    goal.revision += 1
    goal.title = first_line(text)
    goal.revisions.create(number=goal.revision, text=text, author=by)
    goal.artifacts.update(rejected=True)
    goal.repeats_after, goal.redo_step, goal.on_fallback = goal.iterations.count(), "", False
    states.close_item(goal, by=by)
    if _halt(goal, "superseded"):
        states.move(goal, Goal.State.RUNNING, "stopping", f"Revised by {by}. Ending the current iteration first.")
    else:
        states.move(goal, Goal.State.QUEUED, "revised", f"Revised by {by}.")
    return goal


@transaction.atomic
def cancel(goal_id: str, *, by: str) -> Goal:
    """Stops the goal and keeps its work. A running iteration is ended and settled first."""
    goal = states.lock(goal_id)
    if goal.state == Goal.State.COMPLETED:
        raise Refused("This goal is already completed.")
    publish.withdraw(goal)
    states.close_item(goal, by=by)
    if _halt(goal, "cancelled"):
        states.move(goal, Goal.State.RUNNING, "stopping", f"Cancelled by {by}. Ending the current iteration first.")
    elif goal.state != Goal.State.STOPPED:
        states.move(goal, Goal.State.STOPPED, "cancelled", f"Cancelled by {by}.")
    return goal


def _halt(goal: Goal, reason: str) -> bool:
    return bool(goal.iterations.filter(settled_at=None).update(halt=reason))


def _accept_text(text: str) -> str:
    if not accept(text, "goal", MAX_BYTES).strip():
        raise Invalid("The goal is empty. Give one, or set `goal` in the loop's LOOP.md.")
    return secrets.redact(text)


def _standing_goal(definition: Definition) -> str:
    """The loop's `goal`. A prompt that never asks for one is the goal itself."""
    return definition.goal or ("" if "goal.text" in definition.prompt else definition.prompt)


def _require_runnable(definition: Definition) -> None:
    for name in secrets.unset(definition.secrets.values()):
        raise Refused(secrets.how_to_set(name))
    if settings.EMBEDDED:
        isolation.here(definition)
    for name in definition.harnesses.values():
        _require_harness(name)


def _require_harness(name: str) -> None:
    harness = Harness.objects.filter(name=name).first()
    if harness is None:
        raise Refused(f"The loop's harness {name!r} no longer exists.")
    for secret in secrets.unset(harness.secrets.values()):
        raise Refused(secrets.how_to_set(secret))
    program = harness.arguments[0]
    # Only the worker can find a program on another machine, or one inside the checkout.
    if not settings.EMBEDDED or ("/" in program and not program.startswith("/")):
        return
    paths = [beat.search_path for beat in heartbeats.alive() if beat.role == Heartbeat.Role.EXECUTE]
    if not shutil.which(program, path=harness.env.get("PATH") or next(iter(paths), None)):
        raise Refused(
            f"The harness {harness.name!r} runs {program!r}, which was not found or is not executable. "
            "Install it, or correct the harness's command."
        )
