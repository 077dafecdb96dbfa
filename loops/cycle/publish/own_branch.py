"""Keeps a goal in step with the branch that it has pushed to, where people may push too."""

from contextlib import suppress

from django.db import transaction

from loops.engine import artifacts, goal_state, pushes
from loops.engine.leases import Lease
from loops.git import merges
from loops.git.errors import UnknownBase, Unreachable
from loops.git.mirror.mirror import Mirror
from loops.git.remotes import HEADS
from loops.models import Goal, Iteration, Publication


def note_push(lease: Lease[Publication], mirror: Mirror) -> None:
    """Later work goes on top of this commit, whether or not the rest of its publication succeeds."""
    publication, artifact, goal = lease.row, lease.row.artifact, lease.row.artifact.goal
    with transaction.atomic():
        goal_state.lock(goal.id)
        with lease.writing():
            Goal.objects.filter(pk=goal.pk).update(pushed=artifact)
            pushes.record(artifact, publication.branch)
    if publication.changed_files is None and publication.before_base_moved:
        with suppress(UnknownBase):
            publication.changed_files = merges.count_changed(mirror, artifact.work, mirror.pin(goal.base_ref))
            lease.mine.update(changed_files=publication.changed_files)


def catch_up(lease: Lease[Iteration], mirror: Mirror) -> None:
    """Before an agent starts, takes what others have pushed as the base, and brings unpushed work onto it."""
    goal, revision = lease.row.goal, lease.row.goal_revision
    tried = Publication.objects.filter(artifact__goal=goal, mode__in=Publication.TO_OWN_BRANCH, cleared=True).last()
    if tried is None or goal.artifact is None:
        return
    # If the repository is out of reach, the agent can still work, and the push finds what has moved.
    with suppress(Unreachable):
        listing, ref = mirror.list_refs(), HEADS + tried.branch
        # The answer to a push may have been lost.
        pushed = tried.artifact if listing.ids.get(ref) == tried.artifact.commit else goal.pushed
        if not (pushed and pushed.publication.branch == tried.branch and ref in listing.ids):
            return
        old, made, conflicts = goal.artifact, None, list[str]()
        if listing.ids[ref] != (pushed.commit if pushed.base == goal.base else goal.base):
            since, message = old.commit if old == pushed else old.parent, artifacts.message_for(goal, revision)
            made, conflicts = merges.merge(
                mirror, old.work, since, mirror.pin(ref, listing), message, revision.created_at
            )
        with transaction.atomic():
            locked = goal_state.lock(goal.id)
            with lease.writing():
                locked.pushed = pushed
                pushes.record(pushed, tried.branch)
                if made:
                    locked.base = made.parent
                    locked.artifact = artifacts.store(locked, made, merged_from=old, conflicts=conflicts)
                locked.save(update_fields=["pushed", "base", "artifact"])
        goal.refresh_from_db(fields=["pushed", "base", "artifact"])
