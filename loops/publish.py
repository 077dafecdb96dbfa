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
from loops.git.remotes import check_branch_name, list_refs
from loops.iterations import pin_base
from loops.models import Escalation, Goal, Iteration, Publication
from loops.models.held import at_once
from loops.rails import points

# The reasons of the items on which `continue` publishes the same commit.
FAILED, BLOCKED = "publish_failed", "publish_blocked"


def branch_for(definition: Definition, values: Mapping[str, Any]) -> str:
    """The branch that a result goes to, or "" if the loop publishes nothing."""
    return "" if definition.publish == "none" else render(definition.branch, values).strip()


def destination(item: Escalation) -> str:
    """Where approving would put the item's commit. The loop's current revision says, so a bad name can be mended."""
    assert item.iteration is not None
    return branch_for(item.goal.loop.revision.definition, variables.of(item.iteration))


def begin(goal: Goal, iteration: Iteration, *, unaided: bool = False) -> None:
    """Records the intent to publish the iteration's commit. Call it with the goal locked."""
    branch = branch_for(goal.loop.revision.definition, variables.of(iteration))
    publication, _ = Publication.objects.update_or_create(
        artifact=iteration.artifact,
        defaults={
            "unaided": unaided,
            "mode": goal.loop.revision.definition.publish,
            "branch": branch,
            "step": Publication.PUBLISH,
            "holder": "",
            "cleared": False,
            "attempts": 0,
            "due_at": at_once(),
        },
    )
    if branch or goal.loop.revision.definition.rails_at("before_publish"):
        states.move(
            goal, Goal.State.RUNNING, "publishing", f"Pushing to {branch}." if branch else "Applying the rails."
        )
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
    if publication.branch:
        check_branch_name(publication.branch)
    if publication.unaided and publication.branch and publication.branch in list_refs(goal.repository).default_branches:
        _ask_first(
            hold, f"The checks pass, but {publication.branch} is the default branch, which always needs a person."
        )
        return
    if not (publication.cleared or _clear(hold)):
        return
    if publication.branch:
        push_branch(pin_base(goal), publication.artifact.work, publication.branch)
    with transaction.atomic():
        goal = states.lock(goal.id)
        with hold.writing():
            _complete(goal, publication)


def _clear(hold: steps.Hold[Publication]) -> bool:
    """Applies the rails of the loop's current revision, so that a new one holds for results that already wait."""
    publication, goal = hold.row, hold.row.artifact.goal
    iteration, witness = publication.artifact.iterations.latest("sequence"), points.UntilShutdown(hold.worker)
    facts = {"branch": publication.branch or None, "unaided": publication.unaided}
    entries = points.apply("before_publish", iteration, goal.loop.revision, hold.worker, witness, **facts)
    blocks = [entry for entry in entries if entry["status"] == "blocked"]
    with transaction.atomic():
        goal = states.lock(goal.id)
        with hold.writing():
            if not blocks:
                return bool(hold.mine.update(cleared=True))
        hold.advance("")
        points.keep_blocks(iteration, blocks)
        detail = " ".join(["Nothing was published.", *map(points.why_blocked, blocks)])
        if any(block["on_block"] == "escalate" for block in blocks):
            states.escalate(goal, Escalation.Kind.BLOCKED, BLOCKED, detail)
        else:
            goal.artifacts.filter(tree=publication.artifact.tree).update(rejected=True)
            states.move(goal, Goal.State.QUEUED, "rail", detail)
    return False


@transaction.atomic
def _ask_first(hold: steps.Hold[Publication], detail: str) -> None:
    goal = states.lock(hold.goal_id)
    hold.advance("")
    states.escalate(goal, Escalation.Kind.APPROVAL, "default_branch", detail)


@transaction.atomic
def give_up(hold: steps.Hold[Publication], detail: str) -> None:
    goal = states.lock(hold.row.artifact.goal_id)
    hold.advance("")
    states.escalate(goal, Escalation.Kind.ERROR, FAILED, f"The verified commit could not be published. {detail}")


def _complete(goal: Goal, publication: Publication) -> None:
    Publication.objects.filter(pk=publication.pk).update(step="", holder="", published_at=timezone.now())
    goal.published = publication.artifact
    how = " unaided" if publication.unaided else ""
    if publication.branch:
        states.move(goal, Goal.State.COMPLETED, "published", f"Published{how} to the branch {publication.branch}.")
    else:
        states.move(goal, Goal.State.COMPLETED, "approved", f"Approved{how}. This loop publishes nothing.")
