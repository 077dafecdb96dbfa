"""Reads and stores an iteration's check results, and ends its verification."""

from typing import Any

from loops import iterations, stages
from loops.definitions.schema import Check
from loops.models import CheckResult, Iteration
from loops.steps import Hold
from loops.verify import fingerprints, summaries
from loops.verify.running import recipe
from receipts.canonical import digest

Variant = CheckResult.Variant


def store(hold: Hold[Iteration], results: list[CheckResult]) -> list[CheckResult]:
    for result in results:
        result.iteration = hold.row
    with hold.writing():
        return CheckResult.objects.bulk_create(results)


def at_base(iteration: Iteration, tree: str) -> list[CheckResult]:
    """The latest run of its commands at the base. An earlier iteration's holds, unless one could not run."""
    recipes = {recipe(iteration.definition, check) for check in iteration.definition.commands}
    stored = CheckResult.objects.filter(
        iteration__goal=iteration.goal_id, variant=Variant.BASE, tree=tree, recipe__in=recipes
    )
    latest = stored.filter(iteration__sequence__lte=iteration.sequence).values_list("iteration", flat=True).last()
    results = list(stored.filter(iteration=latest))
    is_usable = latest == iteration.id or all(result.status != "error" for result in results)
    return results if is_usable and {result.recipe for result in results} == recipes else []


def entry(iteration: Iteration, check: Check, results: list[CheckResult]) -> dict[str, Any]:
    """The check's entry in the receipt."""
    earlier = CheckResult.objects.filter(
        iteration__goal=iteration.goal_id,
        # A reviewer judges the tree against the goal, so another revision of that is another question.
        **({"iteration__goal_revision": iteration.goal_revision_id} if check.reviewer else {}),
        recipe=recipe(iteration.definition, check),
        status="failed",
    )
    trees = set(earlier.exclude(variant=Variant.BASE).values_list("tree", flat=True))
    return summaries.summarise(check, results, trees, allow_protected=iteration.definition.allow_protected_changes)


def conclude(hold: Hold[Iteration], checks: list[dict[str, Any]], results: list[CheckResult], **changes: Any) -> None:
    """Sends the iteration to be settled."""
    if broken := next((check for check in checks if check["status"] == "error"), None):
        # A later brief quotes this sentence.
        output = (
            "" if broken["hidden"] else [each.output for each in results if each.name == broken["name"]][-1][-1500:]
        )
        detail = f"The check `{broken['name']}` could not run. {'' if broken['hidden'] else broken['detail']}\n{output}"
        iterations.fail(hold, detail.strip(), "check_error", checks=checks, **changes)
        return
    failing = {check["name"]: check["fingerprint"] or "" for check in checks if check["status"] == "failed"}
    standing = stages.standing_of(hold.row)
    if standing and not (standing.may_conclude or standing.is_concluded):
        # No check can have this name.
        failing["(stage)"] = standing.fingerprint
    iterations.advance(
        hold, Iteration.Step.SETTLE, checks=checks, fingerprint=fingerprints.of_checks(failing), **changes
    )


def outputs(iteration: Iteration, checks: list[dict[str, Any]]) -> dict[str, str]:
    """The stored output of the runs that these receipt entries name, by its digest. Altered output is not found."""
    trees = {run["tree"] for check in checks for run in check.get("runs", [])}
    stored = CheckResult.objects.filter(iteration__goal=iteration.goal_id, tree__in=trees)
    return {digest(output): output for output in stored.values_list("output", flat=True)}
