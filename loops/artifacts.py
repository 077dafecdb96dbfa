"""Stores a commit that Looptower made for a goal."""

import zlib
from dataclasses import asdict

from loops import secrets
from loops.git.artifacts import Made
from loops.models import Artifact, ArtifactContent, Goal, GoalRevision
from loops.text import first_line, inert


def message_for(goal: Goal, revision: GoalRevision) -> str:
    """A commit's message can close an issue too, so an item's title is made harmless."""
    title = first_line(revision.text, 72)
    return secrets.redact(f"{inert(title) if goal.issue else title}\n\nLooptower-Goal: {goal.loop.name}/{goal.id}\n")


def store(goal: Goal, made: Made, **fields: object) -> Artifact:
    artifact, is_new = goal.artifacts.get_or_create(
        commit=made.work.commit,
        defaults={
            "base": made.work.base,
            "parent": made.parent,
            "tree": made.tree,
            "files": [asdict(change) for change in made.files],
            "rejected": goal.artifacts.filter(tree=made.tree, rejected=True).exists(),
            **fields,
        },
    )
    if is_new:
        ArtifactContent.objects.create(
            artifact=artifact, bundle=made.work.bundle, zipped_patch=zlib.compress(made.patch)
        )
    return artifact
