"""Chooses the facts about a goal that a tracker is told."""

from typing import Any

from loops.models import Artifact, Escalation, Goal, Iteration, Publication
from receipts.models import Receipt

# The details of these are Looptower's own sentences, or the agent's BLOCKED line. Any other can hold a command's
# output, a path or an address, which may not be for everyone who reads the tracker.
TOLD_IN_FULL = (
    *("published", "approved", "nothing_to_do", "pull_merged", "pull_closed", "cancelled", "out_of_scope"),
    *("blocked", "protected_paths", "unlisted_tests", "outside_edit"),
)
IN_SHORT = {
    "budget": "It has reached one of its limits.",
    "repeated_failure": "Its iterations kept ending in the same way.",
    "machine_fault": "The machine that runs it failed, not the work.",
    "unsteady_checks": "The project's checks are unsteady, so the work has no verdict.",
    "rail": "A rail blocked it.",
    "publish_blocked": "A rail blocked its publication.",
    "publish_failed": "The verified work could not be published.",
}


def why(goal: Goal) -> str:
    if goal.reason in TOLD_IN_FULL:
        return goal.detail
    if goal.reason == Escalation.PUBLISH_FAILED and goal.artifact_id == goal.pushed_id:
        return "The verified work was pushed, but its publication did not finish. The goal's page has the details."
    return f"{IN_SHORT.get(goal.reason, 'A step could not be done.')} The goal's page has the details."


def speaking_for(goal: Goal) -> Iteration | None:
    """The last one; but once the goal is completed, the one whose commit it published, whatever a later round did."""
    if goal.state == Goal.State.COMPLETED and goal.published:
        return approved(goal.published.publication)
    return goal.iterations.exclude(settled_at=None).last()


def approved(publication: Publication) -> Iteration:
    """A later iteration that changed nothing has the same artifact."""
    settled = publication.artifact.iterations.exclude(settled_at=None)
    return settled.filter(reason__in=["verified", "protected_paths", "unlisted_tests"]).last() or settled.latest(
        "sequence"
    )


def measured(iteration: Iteration) -> dict[str, Any]:
    """Its receipt. Where that judges only what came after a person's push, it is widened to the whole branch."""
    receipt = _receipt(iteration)
    publication = Publication.objects.filter(artifact=iteration.artifact_id, cleared=True).first()
    if not (publication and (earlier := publication.before_base_moved)):
        return receipt
    receipts = [_receipt(approved(each)) for each in earlier]
    start = next(each for each in reversed(receipts) if each["base"] == receipts[0]["base"])
    at_base = {check["name"]: check.get("base") for check in start["checks"]}
    strength = receipt["evidence"]
    if strength and "fixed" in (strength, start["evidence"]):
        strength = start["evidence"]
    protected = [flag for each in receipts for flag in each["flags"] if flag == "protected_paths"]
    return receipt | {
        "checks": [check | {"base": at_base.get(check["name"])} for check in receipt["checks"]],
        "evidence": strength,
        "flags": list(dict.fromkeys([*protected, *receipt["flags"]])),
    }


def changed_files(artifact: Artifact) -> int:
    counted = Publication.objects.filter(artifact=artifact).values_list("changed_files", flat=True).first()
    return len(artifact.files) if counted is None else counted


def _receipt(iteration: Iteration) -> dict[str, Any]:
    return dict(Receipt.objects.get(kind="iteration", subject=iteration.id).body)
