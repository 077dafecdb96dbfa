"""Which of a goal's commits have reached its repository, whether or not their publication was completed."""

from typing import NamedTuple

from loops.models import Artifact, Goal, Publication


class Push(NamedTuple):
    branch: str
    commit: str


def record(artifact: Artifact, branch: str) -> None:
    """Notes that the artifact's commit is on the branch. Call it with the goal locked."""
    publication = Publication.objects.get(artifact=artifact)
    if branch not in publication.pushed_to:
        publication.pushed_to.append(branch)
        publication.save(update_fields=["pushed_to"])


def latest(goal: Goal) -> list[Push]:
    """The last commit that the goal pushed to each branch."""
    if goal.pushed_id is None and goal.published_id is None:
        return []
    rows = Publication.objects.filter(artifact__goal=goal).order_by("pk").values_list("pushed_to", "artifact__commit")
    commits = {branch: commit for branches, commit in rows for branch in branches}
    return [Push(branch, commit) for branch, commit in commits.items()]


def describe(goal: Goal) -> str:
    """A sentence for each branch, or "" if nothing was pushed. It leaves out the repository, as trackers read it."""
    return " ".join(f"The commit {push.commit[:10]} was pushed to the branch {push.branch}." for push in latest(goal))


def with_pushes(detail: str, goal: Goal) -> str:
    """The sentence about a goal's end, followed by what the goal has pushed."""
    return f"{detail} {describe(goal)}".strip()
