"""Where a goal's checkout is, and the commits that it starts from."""

from pathlib import Path

from django.conf import settings

from loops.git.artifacts import Work
from loops.git.workspaces import Workspace
from loops.iterations import mirror_of
from loops.models import Goal


def workspace_of(goal: Goal) -> Workspace:
    return Workspace(Path(settings.HOME, "workspaces", goal.id), mirror_of(goal))


def parent_of(goal: Goal) -> Work:
    """What the goal's next artifact goes on top of."""
    # After a merge, what it pushed or published is part of the new base.
    below = goal.pushed or goal.published
    return below.work if below and below.base == goal.base else Work(goal.base, goal.base)


def latest_of(goal: Goal) -> Work:
    """What the goal's next agent starts from."""
    return goal.artifact.work if goal.artifact else Work(goal.base, goal.base)
