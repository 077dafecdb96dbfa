"""The part of a decision's facts that the checks alone give."""

from collections.abc import Sequence

from loops.checks.results import (
    PASSING,
    CheckEntry,
    ProtectedChange,
    has_flag,
    is_review,
    mends_a_red_test,
    needs_protected_changes,
)
from loops.cycle.settle.decision import Facts


def from_checks(checks: Sequence[CheckEntry], protected: Sequence[ProtectedChange], *, is_changed: bool) -> Facts:
    """Returns the facts of an iteration with these results, in which nothing else went wrong."""
    # Reviewers do not run if the work is unchanged, so `not_run` does not count against it then.
    statuses = [each["status"] for each in checks if each["status"] != "not_run" or is_changed]
    return Facts(
        checks_pass=bool(statuses) and all(status in PASSING for status in statuses),
        checks_fail="failed" in statuses,
        went_green=any(has_flag(check, "went_green") for check in checks),
        tested=any(check.get("tested") for check in checks),
        reviewed=any(is_review(check) and check["status"] in PASSING for check in checks),
        flaky="flaky" in statuses,
        special_case=any(check.get("special_cases") for check in checks),
        unlisted_tests=any(has_flag(check, "unlisted_tests") for check in checks),
        touches_protected=any(each["flagged"] for each in protected)
        or any(has_flag(check, "needs_protected_changes") for check in checks),
        needs_protected=needs_protected_changes(checks) and "not_run" not in statuses,
        mends_a_red_test=mends_a_red_test(checks),
        differs=is_changed,
    )
