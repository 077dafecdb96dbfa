"""Merges the work onto the new tip of a branch that has moved, so that it can be verified again there."""

from django.db import transaction

from loops.engine import artifacts, goal_state
from loops.engine.leases import Lease
from loops.errors import Refused
from loops.git import merges
from loops.git.mirror.mirror import Mirror
from loops.models import Goal, Publication
from loops.reasons import Reason
from loops.text import clip, listed

# The most merges for a goal that publishes unaided, that is, with no person's approval. Without a limit, a branch that
# moves faster than the checks run would be merged for ever.
MAX_UNAIDED_MERGES = 10


def merge_onto(lease: Lease[Publication], mirror: Mirror, tip: str) -> None:
    """Ends the publication, makes `tip` the goal's base, and queues the goal with its work merged onto that.

    A clean merge is only verified again. If there are conflicts, an agent resolves them first.
    """
    publication = lease.row
    # A procedure's final changes, such as archiving its plan, are made again on the new base. So the work from before
    # those changes is merged.
    old = publication.artifact.concluded_from or publication.artifact
    goal, branch = old.goal, publication.branch
    if publication.unaided and goal.artifacts.exclude(merged_from=None).count() >= MAX_UNAIDED_MERGES:
        raise Refused(f"{branch} has moved {MAX_UNAIDED_MERGES} times while this work was being verified.")
    revision = goal.revisions.get(number=goal.revision)
    message = artifacts.message_for(goal, revision)
    made, conflicts = merges.merge(mirror, old.work, old.parent, tip, message, revision.created_at)
    with transaction.atomic():
        goal = goal_state.lock(goal.id)
        lease.advance("", cleared=False)
        goal.base = tip
        goal.repeats_after = goal.iterations.count()
        goal.artifact = artifacts.store(goal, made, merged_from=old, conflicts=conflicts)
        if conflicts:
            paths = listed([f"`{clip(path, 80)}`" for path in conflicts])
            detail = f"{branch} has moved, and conflicts with this work in {paths}. The agent resolves that."
        else:
            goal.redo_step = Goal.MERGED
            detail = f"{branch} has moved. The work was merged onto it, and needs its own checks and approval."
        goal_state.move(goal, Goal.State.QUEUED, Reason.BASE_MOVED, detail)
