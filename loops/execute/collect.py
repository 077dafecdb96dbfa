"""Stores what the agent left as the iteration's artifact."""

import zlib
from dataclasses import asdict
from typing import Any

from django.db import transaction

from loops import iterations, secrets, states
from loops.errors import Refused
from loops.execute.workspace import parent_of, workspace_of
from loops.git.artifacts import Made
from loops.models import Artifact, ArtifactContent, Delta, Goal, Iteration
from loops.steps import Hold
from loops.text import first_line, listed
from receipts import events


def collect(hold: Hold[Iteration]) -> None:
    iteration, goal = hold.row, hold.row.goal
    workspace = workspace_of(goal)
    if workspace.holds() is None:
        raise Refused("The goal's checkout is gone, and with it what the agent left there.")
    revision = iteration.goal_revision
    made = workspace.capture(
        parent_of(goal),
        message=secrets.redact(f"{first_line(revision.text, 72)}\n\nLooptower-Goal: {goal.loop.name}/{goal.id}\n"),
        # With the goal's own time, the same files give the same commit, in any iteration and after any crash.
        when=revision.created_at,
        leave_out=[*goal.leavings, *(f"/{check.junit}" for check in iteration.definition.checks if check.junit)],
        secrets=secrets.values(),
        found=goal.artifact.work if goal.artifact else None,
    )
    with transaction.atomic():
        goal = states.lock(goal.id)
        with hold.writing():
            goal.artifact = store(goal, made)
            goal.save(update_fields=["artifact"])
            if made.delta:
                patch, files = made.delta
                Delta.objects.create(
                    iteration=iteration, files=[*map(asdict, files)], zipped_patch=zlib.compress(patch)
                )
            iterations.advance(hold, Iteration.Step.VERIFY, artifact=goal.artifact, rails=_built_in_rails(made))
            events.record(
                iteration.id, "artifact", commit=made.work.commit, files=len(made.files), left_out=made.left_out
            )


def store(goal: Goal, made: Made) -> Artifact:
    artifact, is_new = goal.artifacts.get_or_create(
        commit=made.work.commit,
        defaults={
            "base": made.work.base,
            "parent": made.parent,
            "tree": made.tree,
            "files": [asdict(change) for change in made.files],
            "rejected": goal.artifacts.filter(tree=made.tree, rejected=True).exists(),
        },
    )
    if is_new:
        ArtifactContent.objects.create(
            artifact=artifact, bundle=made.work.bundle, zipped_patch=zlib.compress(made.patch)
        )
    return artifact


def _built_in_rails(made: Made) -> list[dict[str, Any]]:
    """Nothing is dropped silently: what the artifact could not take blocks it."""
    rails = []
    if made.withheld:
        detail = f"A stored secret's value is in {listed(made.withheld)}. Remove it: such a file is never stored."
        rails.append({"name": "secrets", "on_block": "repair", "detail": secrets.redact(detail)})
    if made.refused:
        edits = listed([f"{refusal.path} ({refusal.reason})" for refusal in made.refused])
        rails.append({"name": "storable", "on_block": "escalate", "detail": secrets.redact(f"Not stored: {edits}.")})
    return [rail | {"at": "before_done", "status": "blocked"} for rail in rails]
