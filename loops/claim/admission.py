"""Whether a harness can take another run, and what that run may use."""

from django.db import transaction
from django.utils import timezone

from harnesses.jobs import Caps
from harnesses.models import Harness
from loops import budgets
from loops.definitions.schema import Check
from loops.models import Execution, Installation, Iteration
from loops.steps import Hold, NotYet
from loops.text import plural


def reason_to_wait(harness: Harness) -> tuple[str, str] | None:
    """Call it with the installation locked."""
    if harness.held_until and harness.held_until > timezone.now():
        return "harness_held", f"The harness {harness.name} is held until {harness.held_until:%Y-%m-%d %H:%M:%S} UTC."
    if harness.executions.filter(status__in=Execution.OPEN).count() >= harness.capacity:
        return "capacity", f"The harness {harness.name} runs {plural(harness.capacity, 'agent')} at once."
    return None


@transaction.atomic
def admit_reviewer(hold: Hold[Iteration], harness: Harness, check: Check) -> Execution:
    """Raises NotYet while the harness has no room."""
    Installation.lock()
    with hold.writing():
        if admitted := hold.row.executions.filter(check_name=check.name, status=Execution.PENDING).first():
            return admitted
        if wait := reason_to_wait(harness):
            raise NotYet(*wait)
        return hold.row.executions.create(harness=harness, role=Execution.REVIEWER, check_name=check.name)


def caps_of(execution: Execution, seconds: float) -> Caps:
    return Caps(seconds=seconds, silence=budgets.of(execution.iteration.goal).limits.silence)
