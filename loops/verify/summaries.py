"""Folds all runs of one check into its entry in the receipt."""

from collections.abc import Collection, Sequence
from typing import Any

from loops.definitions.schema import Check
from loops.models import CheckResult
from loops.settle.decision import PASSING
from loops.settle.receipt import not_run
from receipts.canonical import digest

Variant = CheckResult.Variant

# Of each group of tests, a receipt names this many.
MOST_TESTS = 50


def summarise(
    check: Check, results: Sequence[CheckResult], failed_before: Collection[str] = (), *, allow_protected: bool = False
) -> dict[str, Any]:
    """`results` are oldest first. `failed_before` has the trees on which earlier iterations saw this check fail."""
    runs = [result for result in results if result.name == check.name]
    last = {result.variant: result for result in runs}
    # What is tolerated fails at the base every time, which is no sign of flakiness.
    counted = (each for each in runs if each.variant != Variant.BASE or not check.tolerate_existing)
    failed = {*failed_before, *(result.tree for result in counted if result.status == "failed")}
    statuses = {
        variant: "flaky" if result.status == "passed" and result.tree in failed else result.status
        for variant, result in last.items()
    }
    # With `only_if_failing` and no agent, the base is all that was judged.
    committed = Variant.ARTIFACT if Variant.ARTIFACT in last else Variant.BASE
    deciding, status = last[committed], statuses[committed]
    needs_protected = status in PASSING and statuses.get(Variant.PROTECTED, "passed") not in PASSING
    if needs_protected and not allow_protected:
        deciding, status = last[Variant.PROTECTED], "failed"
    elif status == "passed" and statuses.get(Variant.PROTECTED) == "flaky":
        status = "flaky"
    # Only tests that the agent did not write are evidence, unless the loop takes its protected changes.
    proof = last[Variant.PROTECTED] if Variant.PROTECTED in last and not needs_protected else deciding
    improved = not proof.tolerated or bool(proof.tests and proof.tests["counts"]["fixed"])
    return not_run(check) | {
        "status": status,
        "base": statuses.get(Variant.BASE),
        "as_committed": statuses[committed],
        "protected": statuses.get(Variant.PROTECTED),
        "needs_protected_changes": needs_protected,
        "went_green": status in PASSING
        and statuses.get(Variant.BASE, "passed") not in PASSING
        and improved
        and proof.tree != last[Variant.BASE].tree,
        "decided_by": deciding.variant,
        "detail": deciding.detail,
        "exit_code": deciding.exit_code,
        "tests": deciding.tests and {name: _first(group) for name, group in deciding.tests.items()},
        "fingerprint": deciding.fingerprint or None,
        "sandbox": deciding.sandbox,
        "seconds": deciding.seconds,
        "runs": [_run(result) for result in runs],
    }


def _first(group: list[object] | dict[str, int]) -> object:
    return group[:MOST_TESTS] if isinstance(group, list) else group


def _run(result: CheckResult) -> dict[str, Any]:
    return {
        "variant": result.variant,
        "attempt": result.attempt,
        "tree": result.tree,
        "status": result.status,
        "exit_code": result.exit_code,
        "output_digest": digest(result.output),
    }
