"""Publishes the one commit that was verified and approved."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from loops import states, steps, variables
from loops.definitions.schema import Definition
from loops.definitions.templates import render
from loops.errors import Refused
from loops.git.publishing import push_branch
from loops.git.remotes import check_branch_name
from loops.iterations import pin_base
from loops.models import Escalation, Goal, Publication
from loops.models.held import at_once

FAILED = "publish_failed"


def branch_for(definition: Definition, values: Mapping[str, Any]) -> str:
    """The branch that a result goes to, or "" if the loop publishes nothing."""
    return "" if definition.publish == "none" else render(definition.branch, values).strip()


def destination(item: Escalation) -> str:
    """Where approving would put the item's commit. The loop's current revision says, so a bad name can be mended."""
    assert item.iteration is not None
    return branch_for(item.goal.loop.revision.definition, variables.of(item.iteration))


def begin(goal: Goal, item: Escalation) -> None:
    """Records the intent to publish the item's commit. Call it with the goal locked."""
    assert item.artifact is not None
    branch = destination(item)
    publication, _ = Publication.objects.update_or_create(
        artifact=item.artifact,
        defaults={
            "mode": goal.loop.revision.definition.publish,
            "branch": branch,
            "step": Publication.PUBLISH,
            "holder": "",
            "attempts": 0,
            "due_at": at_once(),
        },
    )
    if branch:
        states.move(goal, Goal.State.RUNNING, "publishing", f"Pushing to {branch}.")
        steps.wake(publication)
    else:
        _complete(goal, publication)


def withdraw(goal: Goal) -> None:
    """Drops a publication that no worker has tried. One that may have reached the repository must finish."""
    pending = Publication.objects.filter(artifact__goal=goal, step=Publication.PUBLISH)
    pending.filter(attempts=0).update(step="")
    if pending.exists():
        raise Refused("This goal's commit is being pushed. Try again in a moment.")


def push(hold: steps.Hold[Publication]) -> None:
    publication = hold.row
    goal = publication.artifact.goal
    check_branch_name(publication.branch)
    push_branch(pin_base(goal), publication.artifact.work, publication.branch)
    with transaction.atomic():
        goal = states.lock(goal.id)
        with hold.writing():
            _complete(goal, publication)


@transaction.atomic
def give_up(hold: steps.Hold[Publication], detail: str) -> None:
    goal = states.lock(hold.row.artifact.goal_id)
    hold.advance("")
    states.escalate(goal, Escalation.Kind.ERROR, FAILED, f"The approved commit could not be published. {detail}")


def _complete(goal: Goal, publication: Publication) -> None:
    Publication.objects.filter(pk=publication.pk).update(step="", holder="", published_at=timezone.now())
    goal.published = publication.artifact
    if publication.branch:
        states.move(goal, Goal.State.COMPLETED, "published", f"Published to the branch {publication.branch}.")
    else:
        states.move(goal, Goal.State.COMPLETED, "approved", "Approved. This loop publishes nothing.")
