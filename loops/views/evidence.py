"""What an iteration's receipt says, with the output and the diff behind it."""

from dataclasses import dataclass
from typing import Any

from loops.models import CheckResult, Iteration
from loops.views import diffs
from receipts.models import Receipt

FLAGS = {
    "abnormal_end": "The agent was blocked or cut short, so its work may be incomplete.",
    "no_regression": "The checks already passed at the base. They show that nothing broke, not that the goal was met.",
}


@dataclass(frozen=True)
class Evidence:
    receipt: Receipt
    flags: list[str]
    # The receipt's checks, each with its `output` and `base_output`.
    checks: list[dict[str, Any]]
    diff: diffs.Diff | None


def of(iteration: Iteration) -> Evidence:
    """The iteration must be settled."""
    receipt = Receipt.objects.get(kind="iteration", subject=iteration.id)
    so_far = CheckResult.objects.filter(iteration__goal=iteration.goal_id, iteration__sequence__lte=iteration.sequence)
    # The base is checked once for a goal, so its result may belong to an earlier iteration.
    at_base = dict(so_far.filter(variant=CheckResult.Variant.BASE).values_list("name", "output"))
    now = dict(iteration.check_results.filter(variant=CheckResult.Variant.ARTIFACT).values_list("name", "output"))
    checks = [
        check | {"output": now.get(check["name"]), "base_output": at_base.get(check["name"])}
        for check in receipt.body["checks"]
    ]
    flags = [FLAGS.get(flag, flag) for flag in receipt.body["flags"]]
    return Evidence(receipt, flags, checks, diffs.of(iteration.artifact) if iteration.artifact else None)
