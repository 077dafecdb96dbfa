"""Dispatching, revising and cancelling a goal."""

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from loops.cycle.publish import publish
from loops.definitions.templates import render
from loops.engine import autonomy, goal_state, pushes, template_variables
from loops.errors import Invalid, NotFound, Refused, Stale
from loops.git import remotes
from loops.installation import audit_log, pauses, secrets
from loops.installation.nudge import EXECUTE, nudge
from loops.models import Goal, GoalRevision, Installation, Loop
from loops.models.queue import ITEM
from loops.preflight.gates import require_branch
from loops.preflight.report import PreflightReport
from loops.preflight.service import before_start
from loops.reasons import Reason
from loops.text import accept, first_line

MAX_BYTES = 2 * 1024 * 1024
# The reasons to halt an iteration that also end its goal. A later change on the tracker does not replace one of them.
FINAL_HALTS = (Reason.CANCELLED, Reason.OUT_OF_SCOPE, Reason.PULL_CLOSED, Reason.PULL_MERGED)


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
    """Queues one goal, after a preflight. Another call with the same non-empty `key` returns that goal."""
    if earlier := started_by(loop, key):
        if text is not None and text != earlier.revisions.get(number=1).text:
            raise Refused(f"That idempotency key has already started the goal {earlier.id}, with another text.")
        return earlier
    definition = loop.revision.definition
    text = _accept_text(definition.standing_goal if text is None else text)
    report = require_preflight(loop, base or "")
    require_any_goal(loop)
    with transaction.atomic():
        Installation.lock()
        return started_by(loop, key) or start(loop, text, report, by=by, why=f"Dispatched by {by}.", key=key)


def started_by(loop: Loop, key: str) -> Goal | None:
    """Returns the loop's goal with this idempotency key, or None. An empty key matches no goal."""
    return loop.goals.filter(idempotency_key=key).first() if accept(key, "idempotency key", 255) else None


def require_any_goal(loop: Loop) -> None:
    """Raises if the loop can run only goals from its own triggers, and not a person's.

    That is so if its templates need a trigger or an issue, or if it publishes a comment. A preflight passes such loops.
    """
    definition = loop.revision.definition
    render(definition.prompt, template_variables.example(loop.name))
    require_branch(definition)
    if definition.publish == "comment":
        raise Refused(f"{loop.name} publishes a comment, so its goals need an item. Dispatch it without a goal.")


def require_dispatchable(loop: Loop) -> None:
    loop.require_live()
    if loop.autonomy == Loop.Autonomy.READINESS:
        raise Refused(f"{loop.name} is at the level readiness, which allows only a preflight. Promote it to manual.")


def require_preflight(loop: Loop, base: str) -> PreflightReport:
    """Runs the preflight for a person's dispatch, and returns its report. Raises if no goal may start."""
    require_dispatchable(loop)
    report = before_start(loop, accept(base, "base", 1000))
    report.require_clear(base_was_given=bool(base))
    return report


def start(
    loop: Loop,
    text: str,
    report: PreflightReport,
    *,
    by: str,
    why: str,
    key: str = "",
    base: str = "",
    issue: str = "",
) -> Goal:
    """Creates and queues a goal, for people and triggers alike. Call it with the installation locked.

    `report` comes from the goal's preflight, and must have no obstacles.
    """
    assert not report.obstacles
    loop.require_live()
    # A person's text with a token in it was refused earlier. Other text may have been read before a secret was stored.
    text = secrets.redact(text)
    goal = loop.goals.create(
        title=first_line(text),
        idempotency_key=key,
        repository=loop.revision.definition.repository,
        base_ref=report.base,
        on_default_branch=report.base_is_default,
        base=base,
        issue=issue,
        reason=Reason.DISPATCHED,
        detail=why,
    )
    goal.revisions.create(number=1, text=text, author=by)
    nudge("claim", queue=EXECUTE)
    return goal


def warnings(loop: Loop) -> list[str]:
    """Returns the warnings for a person who dispatches this loop."""
    repository = loop.revision.definition.repository
    held = pauses.why_held(loop)
    found = [f"{held} A goal waits until it is resumed."] if held else []
    if remotes.has_uncommitted_changes(repository):
        found.append(f"{repository} has uncommitted changes. The agent starts from the last commit, without them.")
    return found


@transaction.atomic
def revise(goal_id: str, text: str, *, by: str, seen_revision: int | None = None, rejects: bool = True) -> Goal:
    """Gives the goal a new text and queues it again, whatever its state. A running iteration is ended first.

    The work so far is kept. With `rejects`, that work can no longer complete the goal unless it is changed.
    """
    text = _accept_text(text)
    Installation.lock()
    goal = goal_state.lock(goal_id)
    if seen_revision not in (None, goal.revision):
        raise Stale(f"Someone revised this goal meanwhile. It is now at revision {goal.revision}.")
    if text == goal.text and goal.state not in Goal.ENDED:
        return goal
    publish.withdraw(goal)
    goal.revision += 1
    goal.title = first_line(text)
    goal.revisions.create(number=goal.revision, text=text, author=by, rejects_work=rejects)
    audit_log.record(by, audit_log.Area.GOAL, goal.id, f"Saved revision {goal.revision} of its text.")
    if rejects:
        goal.artifacts.update(rejected=True)
    goal.repeats_after = goal.iterations.count()
    goal.redo_step = ""
    goal.on_fallback = False
    if goal.issue and goal.ticket.offered and by != audit_log.TRACKER:
        # The person's text settles the outsider's edit that was waiting for a decision.
        goal.ticket.digest = ITEM.validate_python(goal.ticket.offered).digest
        goal.ticket.offered = None
        goal.ticket.save()
    _withdraw_item(goal, by)
    if _halt(goal, Reason.SUPERSEDED, f"Revised by {by}."):
        goal_state.move(
            goal, Goal.State.RUNNING, Reason.STOPPING, f"Revised by {by}. Ending the current iteration first."
        )
    else:
        goal_state.move(goal, Goal.State.QUEUED, Reason.REVISED, f"Revised by {by}.")
    return goal


@transaction.atomic
def cancel(goal_id: str, *, by: str) -> Goal:
    """Stops the goal and keeps its work. A running iteration is ended and settled first."""
    Installation.lock()
    goal = goal_state.lock(goal_id)
    if goal.state == Goal.State.COMPLETED:
        raise Refused("This goal is already completed.")
    publish.withdraw(goal)
    _withdraw_item(goal, by)
    audit_log.record(by, audit_log.Area.GOAL, goal.id, "Cancelled it.")
    if _halt(goal, Reason.CANCELLED, f"Cancelled by {by}."):
        goal_state.move(
            goal, Goal.State.RUNNING, Reason.STOPPING, f"Cancelled by {by}. Ending the current iteration first."
        )
    elif goal.state != Goal.State.STOPPED:
        goal_state.move(goal, Goal.State.STOPPED, Reason.CANCELLED, pushes.with_pushes(f"Cancelled by {by}.", goal))
    return goal


def stop(goal: Goal, reason: Reason, why: str) -> None:
    """Ends the goal because its queue item or pull request changed, and keeps its work.

    Call it with the installation and the goal locked.
    """
    if not _interrupt(goal, reason, why):
        goal_state.move(goal, Goal.State.COMPLETED if reason == Reason.PULL_MERGED else Goal.State.STOPPED, reason, why)


def hold_for_edit(goal: Goal) -> None:
    """Asks a person about the ticket's `offered` text, unless the goal is already escalated for another reason."""
    if goal.state == Goal.State.ESCALATED and goal.reason != Reason.OUTSIDE_EDIT:
        return
    if not _interrupt(goal, Reason.SUPERSEDED, f"{goal.ticket} was edited."):
        goal_state.ask_about_edit(goal)


def _interrupt(goal: Goal, reason: Reason, why: str) -> bool:
    """Withdraws the goal's publication and item, and halts its iteration. Returns whether one must be settled first."""
    publish.withdraw(goal)
    _withdraw_item(goal, audit_log.TRACKER)
    unsettled = goal.iterations.filter(settled_at=None)
    if unsettled.exclude(halt__in=FINAL_HALTS).update(halt=reason, halt_detail=why):
        goal_state.move(goal, Goal.State.RUNNING, Reason.STOPPING, f"{why} Ending the current iteration first.")
    return unsettled.exists()


def _withdraw_item(goal: Goal, by: str) -> None:
    item = goal.escalations.filter(closed_at=None).first()
    goal_state.close_item(goal, by=by)
    if item and by != audit_log.TRACKER:
        autonomy.note_answer(goal.loop, item, "")


def _halt(goal: Goal, reason: Reason, why: str) -> bool:
    """Asks the goal's unsettled iteration to end. Returns whether there is one."""
    return bool(goal.iterations.filter(settled_at=None).update(halt=reason, halt_detail=why))


def _accept_text(text: str) -> str:
    if not accept(text, "goal", MAX_BYTES).strip():
        raise Invalid("The goal is empty. Give one, or set `goal` in the loop's LOOP.md.")
    return secrets.refuse_tokens(text, "goal")
