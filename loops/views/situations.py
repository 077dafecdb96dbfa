"""The facts that an inbox item needs beside its evidence: a budget's gap, a lost run, a held harness or an edit."""

from dataclasses import dataclass
from typing import Any

from loops import states
from loops.models import Escalation, Execution, Goal, Iteration
from loops.models.queue import ITEM
from loops.views.diffs import Line, compare
from receipts import events


@dataclass(frozen=True)
class LostRun:
    run: Execution
    # Its last usage event, which has the totals up to then.
    usage: dict[str, Any] | None
    # Its id on a server, if it ran on one that gave it.
    task: str


def lost_run(item: Escalation) -> LostRun | None:
    if item.kind != Escalation.Kind.UNCERTAIN or item.iteration is None:
        return None
    log = events.after(item.iteration.agent.iteration_id)
    usage, task = (log.filter(kind=kind).last() for kind in ("usage", "task"))
    return LostRun(item.iteration.agent, usage.data if usage else None, task.data["id"] if task else "")


def waiting_behind(item: Escalation) -> int:
    """How many other goals wait for the harness that this item holds."""
    if item.holds is None:
        return 0
    waiting = Goal.objects.filter(state__in=[Goal.State.WAITING, Goal.State.RUNNING], reason="harness_held")
    # A loop may use several harnesses, and only the goal's sentence says which one it waits for.
    return waiting.filter(detail__contains=f" harness {item.holds.name} ").exclude(pk=item.goal_id).count()


def still_failing(iteration: Iteration | None) -> list[dict[str, Any]]:
    return [check for check in iteration.checks if check["status"] != "passed"] if iteration else []


def edit_offered(item: Escalation) -> list[Line]:
    if item.reason != states.OUTSIDE_EDIT:
        return []
    ticket = item.goal.ticket
    return list(compare(ticket.item.text, ITEM.validate_python(ticket.offered).text))
