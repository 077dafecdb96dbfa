"""Starts runners, and follows the ones on this host: their journals, their cancels and their results."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from harnesses import control
from harnesses.jobs import Caps, Job, Result, Usage
from harnesses.journal import Entry
from loops import secrets, steps
from loops.models import Execution, Iteration
from loops.models.execution import RESULT
from receipts import events

Step = Iteration.Step


def folder_of(execution_id: str) -> Path:
    return Path(settings.HOME, "executions", execution_id)


def has_started(execution: Execution) -> bool:
    return control.find(folder_of(execution.id)) is not control.State.ABSENT


def job_for(execution: Execution, checkout: Path, prompt: str, caps: Caps, resume: dict[str, object] | None) -> Job:
    harness, iteration = execution.harness, execution.iteration
    ours = {"LOOPTOWER_GOAL_ID": iteration.goal_id, "LOOPTOWER_ITERATION": str(iteration.number)}
    return Job(
        id=execution.id,
        kind=harness.kind,
        command=harness.arguments,
        checkout=str(checkout),
        prompt=prompt,
        caps=caps,
        model=harness.model,
        env=harness.env | secrets.fill(harness.secrets) | ours,
        redact=secrets.values(),
        resume=resume,
    )


def start(hold: steps.Hold[Iteration], execution: Execution, job: Job) -> None:
    """Records the run, and only then starts it, so that no agent ever runs unknown to the database."""
    with hold.writing():
        Execution.objects.filter(pk=execution.pk).update(
            status=Execution.RUNNING, host=settings.HOST, prompt=secrets.redact(job.prompt), started_at=timezone.now()
        )
    control.start(folder_of(execution.id), job)


def running_here() -> QuerySet[Execution]:
    return Execution.objects.filter(status=Execution.RUNNING, host=settings.HOST)


def follow() -> int:
    """One pass over this host's runners, in one transaction however many wrote. Returns how many there are."""
    runs = list(running_here().values("id", "cursor", "iteration_id", "iteration__halt", "iteration__step"))
    batches, ended = [], []
    for run in runs:
        folder = folder_of(run["id"])
        # Asked before reading: once a runner has ended, an empty read means that its journal is all copied.
        state = control.find(folder)
        if state is control.State.ABSENT and run["iteration__step"] == Step.PREPARE:
            continue
        if run["iteration__halt"] and state is control.State.RUNNING:
            control.cancel(folder)
        entries, cursor = control.read(folder, run["cursor"])
        if cursor != run["cursor"]:
            batches.append((run, entries, cursor))
        elif state is not control.State.RUNNING:
            ended.append(run)
    if batches:
        with transaction.atomic():
            for run, entries, cursor in batches:
                _copy(run, entries, cursor)
    for run in ended:
        if result := control.collect(folder_of(run["id"])):
            _finish(run["id"], run["iteration_id"], result)
    return len(runs)


def _copy(run: Mapping[str, Any], entries: list[Entry], cursor: int) -> None:
    if Execution.objects.filter(pk=run["id"], cursor=run["cursor"]).update(cursor=cursor, heard_at=timezone.now()):
        timed = [(entry.kind, datetime.fromtimestamp(entry.at, UTC), entry.data) for entry in entries]
        events.append(run["iteration_id"], timed)


@transaction.atomic
def _finish(execution_id: str, iteration_id: str, result: Result) -> None:
    iteration = Iteration.objects.select_for_update(no_key=True).get(pk=iteration_id)
    if not Execution.objects.filter(pk=execution_id, status=Execution.RUNNING).update(
        status=result.status,
        ended_with=RESULT.dump_python(result, mode="json"),
        ended_at=timezone.now(),
        **_booked(result.usage),
    ):
        return
    events.record(iteration_id, "ended", status=result.status, cause=result.cause, detail=result.detail)
    # A quick agent can end before the step that started it has handed over.
    Iteration.objects.filter(pk=iteration_id, step__in=[Step.PREPARE, Step.RUN]).update(
        step=Step.COLLECT, holder="", attempts=0, due_at=timezone.now(), seconds=F("seconds") + result.seconds
    )
    iteration.refresh_from_db()
    steps.wake(iteration)


def _booked(usage: Usage | None) -> dict[str, object]:
    if usage is None:
        return {}
    # A cost of zero beside real tokens means that the harness does not know the price.
    if usage.cost is None or (usage.tokens and not usage.cost):
        return {"tokens": usage.tokens}
    return {"tokens": usage.tokens, "cost": usage.cost, "cost_source": "reported"}
