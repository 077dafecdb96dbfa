"""What the steps of an iteration share: its base, its commands, and how a step ends."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import F

from harnesses import commands
from harnesses.commands import Command, Outcome
from loops import secrets
from loops.definitions.durations import format_duration
from loops.git.mirrors import Mirror
from loops.models import Goal, Iteration
from loops.steps import Hold, LetGo
from receipts import events

Step = Iteration.Step


class Halted(Exception):
    """A person cancelled or revised the goal while a command ran."""


def mirror_of(goal: Goal) -> Mirror:
    return Mirror(Path(settings.HOME, "mirrors"), goal.repository)


def pin_base(goal: Goal) -> Mirror:
    """Fixes the goal's base on first use, and returns this host's mirror with that commit in it."""
    mirror = mirror_of(goal)
    if not goal.base:
        Goal.objects.filter(pk=goal.pk, base="").update(base=mirror.pin(goal.base_ref))
        goal.refresh_from_db(fields=["base"])
    mirror.ensure(goal.base)
    return mirror


def run_command(hold: Hold[Iteration], script: str, checkout: Path, timeout: float) -> Outcome:
    """Runs the loop's setup or a check, with the loop's variables. Paths in its output are relative to the checkout."""
    definition = hold.row.definition
    command = Command(
        script=script,
        checkout=str(checkout),
        timeout=timeout,
        env=definition.env | secrets.fill(definition.secrets),
        redact=secrets.values(),
    )
    outcome = commands.run(command, lambda: hold.worker.stopping.is_set() or not hold.mine.filter(halt="").exists())
    if outcome.stopped:
        raise Halted if hold.mine.exclude(halt="").exists() else LetGo
    return replace(outcome, output=outcome.output.replace(f"{checkout}/", ""))


def run_setup(hold: Hold[Iteration], checkout: Path, where: str) -> Outcome | None:
    """Runs the loop's setup in a new checkout. Returns its outcome only if it failed."""
    definition = hold.row.definition
    if not definition.setup:
        return None
    outcome = run_command(hold, definition.setup, checkout, definition.setup_timeout)
    passed = outcome.exit_code == 0 and not outcome.timed_out
    events.record(
        hold.row.id,
        "setup",
        where=where,
        status="passed" if passed else "failed",
        seconds=round(outcome.seconds, 1),
        output=outcome.output[-8000:],
    )
    return None if passed else outcome


def ending(outcome: Outcome, timeout: float) -> str:
    if outcome.timed_out:
        return f"timed out after {format_duration(timeout)}"
    return "did not run to its end" if outcome.exit_code is None else f"exited with {outcome.exit_code}"


def book_time(hold: Hold[Iteration]) -> None:
    """Books the step so far as working time."""
    hold.mine.update(seconds=F("seconds") + hold.seconds)


def advance(hold: Hold[Iteration], step: Iteration.Step, **changes: Any) -> None:
    with hold.writing():
        book_time(hold)
        hold.advance(step, **changes)


def fail(hold: Hold[Iteration], detail: str, reason: str = "internal_error", **changes: Any) -> None:
    """Sends the iteration to be settled, with the step that could not be done."""
    advance(hold, Step.SETTLE, fault=reason, fault_step=hold.row.step, fault_detail=detail, **changes)
