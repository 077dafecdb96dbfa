"""Decides whether a base is the operator's own code, whose setup and checks may reach any public host."""

from loops.definitions.schema import Definition
from loops.errors import UserError
from loops.git.mirror.mirror import Mirror
from loops.git.remotes import HEADS
from loops.models import Artifact, Goal, Publication


def of_goal(goal: Goal, definition: Definition, mirror: Mirror, base: str) -> bool:
    """Whether this base of the goal, its current one or an earlier one, is trusted. It must be pinned."""
    to_own_branch = Publication.objects.filter(artifact__goal=goal, mode__in=Publication.TO_OWN_BRANCH)
    if to_own_branch.order_by("pk").values_list("artifact__base", flat=True).first() not in (None, base):
        # The base has moved to the tip of the goal's own branch, which holds its agent's commits.
        return False
    return goal.on_default_branch or is_trusted(definition, mirror, goal.base_ref, base)


def is_trusted(definition: Definition, mirror: Mirror, ref: str, commit: str) -> bool:
    """Whether `commit`, which was pinned from `ref`, is trusted.

    The loop's own base is, with its history. So is another branch or tag, unless it has an agent's work. Any other
    commit may come from a stranger's pull request, since a forge serves those by their ids.
    """
    ref = ref.removeprefix(HEADS)
    if ref == definition.base.removeprefix(HEADS):
        return True
    has_agents_work = _has_agents_work(ref, commit)
    if ref in mirror.known_refs().branches and not has_agents_work:
        return True
    try:
        listing = mirror.list_refs()
        if listing.full_name(ref) and not has_agents_work:
            return True
        own = mirror.pin(definition.base or listing.default(), listing)
        return mirror.store.run("merge-base", own, commit, ok=(0, 1)).decode().strip() == commit
    except UserError:
        return False


def _has_agents_work(branch: str, commit: str) -> bool:
    is_agents_commit = Artifact.objects.filter(commit=commit).exclude(parent=commit).exists()
    return is_agents_commit or Publication.objects.filter(branch=branch, cleared=True).exists()
