"""Stores what the agent left as the iteration's artifact."""

import zlib
from dataclasses import asdict

from django.db import transaction

from harnesses import files
from loops import artifacts, executions, iterations, secrets, states
from loops.errors import Refused
from loops.execute.workspace import latest_of, parent_of, workspace_of
from loops.git import merges, patches
from loops.git.artifacts import Made
from loops.git.workspaces import Workspace
from loops.models import Delta, Goal, Iteration
from loops.rails import points
from loops.steps import Hold
from loops.text import listed
from receipts import events


def collect(hold: Hold[Iteration]) -> None:
    iteration, goal = hold.row, hold.row.goal
    workspace = workspace_of(goal)
    if workspace.holds() is None:
        raise Refused("The goal's checkout is gone, and with it what the agent left there.")
    revision, refused_patch = iteration.goal_revision, _bring_in_patch(iteration, workspace)
    made = workspace.capture(
        parent_of(goal),
        message=artifacts.message_for(goal, revision),
        # With the goal's own time, the same files give the same commit, in any iteration and after any crash.
        when=revision.created_at,
        leave_out=[*goal.leavings, *(f"/{check.junit}" for check in iteration.definition.checks if check.junit)],
        secrets=secrets.values(),
        found=goal.artifact.work if goal.artifact else None,
    )
    with transaction.atomic():
        goal = states.lock(goal.id)
        with hold.writing():
            goal.artifact = artifacts.store(goal, made)
            goal.save(update_fields=["artifact"])
            if made.delta:
                patch, changes = made.delta
                Delta.objects.create(
                    iteration=iteration, files=[*map(asdict, changes)], zipped_patch=zlib.compress(patch)
                )
            built_in = [*refused_patch, *_built_in_rails(goal, made)]
            points.record(iteration, [entry for entry in built_in if entry not in iteration.rails])
            rails = [*_rails_of_the_run(iteration), *built_in]
            iterations.advance(hold, Iteration.Step.VERIFY, artifact=goal.artifact, rails=rails)
            events.record(
                iteration.id, "artifact", commit=made.work.commit, files=len(made.files), left_out=made.left_out
            )


def _bring_in_patch(iteration: Iteration, workspace: Workspace) -> list[points.Entry]:
    """Makes the checkout what an agent on a server left, or blocks. The work may be stored twice, but not patched."""
    file = executions.folder_of(iteration.agent.id) / files.PATCH
    if iteration.artifact and iteration.artifact == iteration.goal.artifact:
        return [entry for entry in iteration.rails if entry["name"] == "patch" and entry.get("built_in")]
    try:
        if file.exists():
            patches.apply(workspace.mirror, latest_of(iteration.goal), file.read_bytes(), workspace.checkout)
    except patches.BadPatch as error:
        return [points.built_in("patch", "repair", f"The patch that came back was not used. {error}")]
    return []


def _rails_of_the_run(iteration: Iteration) -> list[points.Entry]:
    result = iteration.agent.result
    return [*(entry for entry in iteration.rails if entry["at"] == "start"), *(result.rails if result else [])]


def _built_in_rails(goal: Goal, made: Made) -> list[points.Entry]:
    """Nothing is dropped silently: what the artifact could not take blocks it."""
    rails = []
    if made.withheld:
        detail = f"A stored secret's value is in {listed(made.withheld)}. Remove it: such a file is never stored."
        rails.append(points.built_in("secrets", "repair", detail))
    if made.refused:
        edits = listed([f"{refusal.path} ({refusal.reason})" for refusal in made.refused])
        rails.append(points.built_in("storable", "escalate", f"Not stored: {edits}."))
    if goal.artifacts.exclude(merged_from=None).exists() and (unresolved := merges.with_markers(made.patch)):
        rails.append(points.built_in("conflicts", "repair", f"Conflict markers are left in {listed(unresolved)}."))
    return rails
