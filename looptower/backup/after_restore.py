"""Updates a restored database, whose rows still refer to the processes and the home of the original installation."""

from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from harnesses.protocol.job import Status
from loops.engine import goal_state, leases
from loops.git.mirror.mirror import Mirror
from loops.models import Execution, Goal, Heartbeat, Iteration
from loops.reasons import Reason
from loops.worker import lost_hosts
from looptower.backup.archive import DEMO, MIRRORS

Step = Iteration.Step

# An iteration that was at one of these steps cannot be resumed, and the operator is told why. The other steps need only
# the stored artifact, and are done again.
UNCERTAIN = {
    Step.BASELINE: "The backup was made just before the agent's run, which the original may then have started.",
    Step.PREPARE: "The backup was made just before the agent's run, which the original may then have started.",
    Step.RUN: "The backup was made during the run, so what the agent did and spent is not in it.",
    Step.COLLECT: "The backup was made after the agent had ended, but before its work was stored.",
}
DURING_REVIEW = "The backup was made during a review, so its verdict and what it spent are not in it."


@transaction.atomic
def end_interrupted_work() -> int:
    """Clears all leases, and marks each iteration whose work is not in the backup to be settled as `uncertain`.

    Returns how many iterations it marked.
    """
    Heartbeat.objects.all().delete()
    leases.reset_all()
    ended = 0
    for iteration in Iteration.objects.filter(settled_at=None):
        running = list(iteration.executions.filter(status=Execution.RUNNING))
        reviewing = iteration.step == Step.REVIEWING or any(run.check_name for run in running)
        goal_state.set_wait_reason(iteration.goal_id, Reason.NONE, "")
        if running or reviewing or iteration.step in UNCERTAIN:
            step = Step.RUN if running else Step(iteration.step)
            detail = DURING_REVIEW if reviewing else UNCERTAIN[step]
            for run in running:
                lost_hosts.give_up_on(run, detail)
            Iteration.objects.filter(pk=iteration.pk).update(
                step=Step.SETTLE, fault=Reason.UNCERTAIN, fault_detail=detail
            )
            ended += 1
    # Runs of unknown outcome stop waiting for a late result. None can come, even if this host has the original's name.
    Execution.objects.filter(status=Status.UNKNOWN, ended_at=None).update(ended_at=timezone.now())
    return ended


def relocate_demo(old_home: Path, new_home: Path) -> None:
    """Points the demo's mirror and goals at its repository in the new home.

    Otherwise, approving a demo goal would push into the old home.
    """
    mirrors = Path(settings.HOME, MIRRORS)
    for repository in Path(settings.HOME, DEMO).glob("*"):
        old, new = (Mirror(mirrors, str(home / DEMO / repository.name)) for home in (old_home, new_home))
        if old.path.exists() and not new.path.exists():
            old.path.rename(new.path)
        Goal.objects.filter(repository=old.repository).update(repository=new.repository)
