"""Says in a few sentences why a commit got its outcome."""

from collections.abc import Iterator

from loops.backtest.verdict import Outcome, Verdict
from loops.checks.argument.changed_tests import is_new_behaviour
from loops.checks.results import CheckEntry, has_flag
from loops.text import first_line, listed, plural

# For one commit, this many flagged paths and this many special cases are named.
MAX_NAMED = 3


def explain(verdict: Verdict) -> list[str]:
    """Returns the reasons for the verdict, each on one line. Those that decided it come first."""
    lines = [verdict.error, *(f"The rail `{block.name}` blocks it. {block.detail}" for block in verdict.rails)]
    if is_new_behaviour(verdict.checks, verdict.protected):
        lines.append("It changes what existing tests expect, and its own tests fail without it.")
    for check in verdict.checks:
        lines += _about_check(check)
    if verdict.outcome is not Outcome.NOT_JUDGED:
        lines += _about_protected_paths(verdict)
    if "no_regression" in verdict.flags:
        lines.append(_why_no_evidence(verdict))
    return [first_line(line, 300) for line in lines if line]


def _about_check(check: CheckEntry) -> Iterator[str]:
    name, status, detail = f"`{check['name']}`", check["status"], check.get("detail", "")
    if status == "error":
        yield f"{name} could not run{' at the base' if check['decided_by'] == 'base' else ''}. {detail}"
    elif has_flag(check, "needs_protected_changes"):
        yield f"{name} passes only with the changes to protected paths. {_failures(check)}"
    elif status == "failed":
        also = ", as it does at the base" if check["base"] == "failed" else ""
        yield f"{name} fails{also}. {_failures(check) or detail}"
    elif status in ("flaky", "unsteady"):
        yield f"{name} is {status}. {listed(check['flaky_tests'], 2)}"
    if has_flag(check, "went_green"):
        yield f"{name} had a failure at the base that is now gone."
    elif tested := check.get("tested"):
        tests = f": {tested['tests'][0]['id']}" if tested["tests"] else ""
        more = f" and {plural(tested['count'] - 1, 'more test')}" if tested["count"] > 1 else ""
        yield f"Without the change, its tests fail in {name}{tests}{more}."
    if has_flag(check, "unlisted_tests") and status != "error":
        yield f"{name} gave no full list of its tests at the base, so one may have been lost."
    for case in check.get("special_cases", [])[:MAX_NAMED]:
        yield f"{case['path']}:{case['line']}: {case['why']}"


def _failures(check: CheckEntry) -> str:
    """Names the first test that counts against the commit, or returns "" if the report names none."""
    if tests := check.get("tests"):
        for words, group in (("Failing", "new"), ("Missing", "missing"), ("Skipped", "skipped")):
            if count := tests["counts"][group]:
                first = {"new": tests["new"], "missing": tests["missing"], "skipped": tests["skipped"]}[group][0]
                return f"{words}: {first['id']}{f' and {count - 1} more' if count > 1 else ''}."
    return ""


def _about_protected_paths(verdict: Verdict) -> Iterator[str]:
    flagged = [change for change in verdict.protected if change["flagged"]]
    for change in flagged[:MAX_NAMED]:
        yield f"{change['path']}: {change['why']}"
    if len(flagged) > MAX_NAMED:
        yield f"It changes {plural(len(flagged) - MAX_NAMED, 'more protected path')}."


def _why_no_evidence(verdict: Verdict) -> str:
    if any(check.get("old_code") for check in verdict.checks):
        return "No test of its own was shown to fail without it."
    if verdict.changes_code:
        return "It brings no test, and mends none that failed."
    return "It changes no code, so the checks show only that nothing broke."
