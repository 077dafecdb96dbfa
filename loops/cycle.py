"""Which function does which step."""

from collections.abc import Callable
from functools import partial

from loops import iterations, publish, steps
from loops.execute import collect, prepare
from loops.models import Iteration, Publication
from loops.settle.settling import settle
from loops.verify import reviewing, verifying

Step = Iteration.Step
Work = Callable[[steps.Hold[Iteration]], None]

WORK: dict[str, Work] = {
    Step.BASELINE: verifying.baseline,
    Step.PREPARE: prepare.prepare,
    Step.COLLECT: collect.collect,
    Step.VERIFY: verifying.verify,
    Step.REVIEW: reviewing.review,
}
# These steps may have started a runner by the time that they fail.
GIVE_UP: dict[str, Callable[[steps.Hold[Iteration], str], None]] = {
    Step.PREPARE: prepare.give_up,
    Step.REVIEW: reviewing.give_up,
}


def take_step(step: str, row_id: str | int, worker: steps.Worker) -> None:
    """Does that step of that iteration or publication, if it is still due and this worker has room."""
    if step == Step.SETTLE:
        settle(str(row_id))
    elif step == Publication.PUBLISH:
        steps.take(Publication, int(row_id), step, worker, publish.push, publish.give_up)
    elif step == Step.COLLECT or Iteration.objects.filter(pk=row_id).exclude(halt="").exists():
        # Storing work and ending a cancelled goal never wait behind other goals' setups and checks.
        _take(step, row_id, worker)
    elif worker.slots.acquire(blocking=False):
        try:
            _take(step, row_id, worker)
        finally:
            worker.slots.release()


def _take(step: str, row_id: str | int, worker: steps.Worker) -> None:
    give_up = GIVE_UP.get(step, iterations.fail)
    steps.take(Iteration, row_id, step, worker, partial(_until_halted, WORK[step]), give_up)


def _until_halted(work: Work, hold: steps.Hold[Iteration]) -> None:
    try:
        work(hold)
    except iterations.Halted:
        iterations.advance(hold, Step.SETTLE)
