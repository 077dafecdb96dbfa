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
from harnesses.jobs import Caps, Job, Result, Surroundings, Usage
from harnesses.journal import Entry
from loops import secrets, steps
from loops.git.folders import remove_tree
from loops.models import Execution, Iteration
from loops.models.execution import RESULT
from receipts import events

Step = Iteration.Step


def folder_of(execution_id: str) -> Path:
    return Path(settings.HOME, "executions", execution_id)


def review_folder(execution_id: str) -> Path:
    """Holds a reviewer's checkout until it ends."""
    return Path(settings.HOME, "reviews", execution_id)


def has_started(execution: Execution) -> bool:
    return control.find(folder_of(execution.id)) is not control.State.ABSENT


def job_for(
    execution: Execution,
    checkout: Path,
    prompt: str,
    caps: Caps,
    surroundings: Surroundings,
    resume: dict[str, object] | None = None,
) -> Job:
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
        surroundings=surroundings,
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


def follow(role: str | None = None) -> int:
    """One pass over this host's runners, in one transaction however many wrote. Returns how many there are."""
    followed = running_here().filter(role=role) if role else running_here()
    # Until the step that starts a reviewer has handed over, its end could not be told from the next one's start.
    followed = followed.exclude(iteration__step=Step.REVIEW)
    runs = list(followed.values("id", "cursor", "check_name", "iteration_id", "iteration__halt", "iteration__step"))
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
            _finish(run, result)
    return len(runs)


def _copy(run: Mapping[str, Any], entries: list[Entry], cursor: int) -> None:
    if Execution.objects.filter(pk=run["id"], cursor=run["cursor"]).update(cursor=cursor, heard_at=timezone.now()):
        timed = [(entry.kind, datetime.fromtimestamp(entry.at, UTC), entry.data | _whose(run)) for entry in entries]
        events.append(run["iteration_id"], timed)


def _whose(run: Mapping[str, Any]) -> dict[str, str]:
    """Tells a reviewer's events from the agent's, with which they share the iteration's stream."""
    return {"review": run["check_name"]} if run["check_name"] else {}


def _finish(run: Mapping[str, Any], result: Result) -> None:
    if run["check_name"]:
        remove_tree(review_folder(run["id"]))
    _record_end(run, result)


@transaction.atomic
def _record_end(run: Mapping[str, Any], result: Result) -> None:
    execution_id, iteration_id = run["id"], run["iteration_id"]
    iteration = Iteration.objects.select_for_update(no_key=True).get(pk=iteration_id)
    if not Execution.objects.filter(pk=execution_id, status=Execution.RUNNING).update(
        status=result.status,
        ended_with=RESULT.dump_python(result, mode="json"),
        ended_at=timezone.now(),
        **_booked(result.usage),
    ):
        return
    events.record(iteration_id, "ended", status=result.status, cause=result.cause, detail=result.detail, **_whose(run))
    # A quick agent can end before the step that started it has handed over.
    Iteration.objects.filter(pk=iteration_id, step__in=[Step.PREPARE, *Iteration.FOLLOWED]).update(
        step=Step.REVIEW if run["check_name"] else Step.COLLECT,
        holder="",
        attempts=0,
        due_at=timezone.now(),
        seconds=F("seconds") + result.seconds,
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
