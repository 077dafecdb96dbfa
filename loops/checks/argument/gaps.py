"""Says what nothing tested. What was not measured is never taken for covered."""

from collections.abc import Iterator, Sequence

from loops.checks.argument import changed_tests
from loops.checks.argument.points import MAX_CITATIONS, Citation, Point, Work, citing, counted, the_checks
from loops.checks.coverage import combine
from loops.checks.results import PASSING, ChangeCoverage, is_command

# A citation of a file spells out this many ranges of lines.
MAX_RANGES = 6


def untested(work: Work) -> Iterator[Point]:
    if work.kind == "nothing":
        return
    if skipped := [check for check in work.checks if check["status"] == "not_run"]:
        yield Point(f"{the_checks(skipped)} did not run.")
    if work.kind == "report":
        if work.evidence:
            yield Point("Looptower does not test whether what a report says is true.")
        return
    coverage = combine(work.checks)
    if coverage:
        yield from _coverage(coverage)
    elif work.could_be_approved:
        by_whom = " by a check that is not hidden" if work.withheld else ""
        yield Point(f"Coverage was not measured{by_whom}, so any changed line may be untested.")
    if work.could_be_approved:
        yield from _tests_that_show_nothing(work)


def missed_lines(coverage: ChangeCoverage) -> list[Citation]:
    """Cites each file that has changed lines which no test ran, at the first of them."""
    return [
        Citation(file["path"], _lines(file["missed"]), path=file["path"], line=file["missed"][0][0])
        for file in coverage["files"]
        if file["missed"]
    ]


def _coverage(coverage: ChangeCoverage) -> Iterator[Point]:
    covered, missed, unmeasured = coverage["covered"], coverage["missed"], coverage["not_measured"]
    if missed:
        subject = counted(missed, "changed line was", "changed lines were")
        yield citing(f"{subject} never run by a test, of {covered + missed:,} measured.", missed_lines(coverage))
    elif covered:
        yield Point(f"No gap was found: tests ran every changed line that was measured, {covered:,} in all.")
    elif not (unmeasured or coverage["fault"]):
        yield Point("No changed line was measured, since none is a statement in the measured code.")
    if coverage["fault"]:
        yield Point("A coverage report could not be read.", [Citation("coverage", output=coverage["fault"])])
    if unmeasured:
        text = f"{counted(len(unmeasured), 'changed file was', 'changed files were')} not measured."
        yield citing(text, [Citation(path, path=path) for path in unmeasured])


def _lines(ranges: Sequence[Sequence[int]]) -> str:
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:MAX_RANGES]]
    noun = "line" if len(ranges) == 1 and ranges[0][0] == ranges[0][1] else "lines"
    return f"{noun} {', '.join(spans)}{' and more' if len(ranges) > MAX_RANGES else ''}"


def _tests_that_show_nothing(work: Work) -> Iterator[Point]:
    """Yields a point about the change's tests that do not fail on the base's code, as far as the receipt shows them."""
    failing = {failure["id"] for failure in changed_tests.failures_without_change(work.checks)}
    groups = [
        tests for check in work.checks if changed_tests.names_every_failure(check) and (tests := check.get("tests"))
    ]
    idle = list({test["id"]: None for tests in groups for test in tests["added"] if test["id"] not in failing})
    on_old_code = [status for check in work.checks if is_command(check) and (status := check.get("old_code"))]
    if idle:
        at_least = "At least " if any(tests["counts"]["added"] > len(tests["added"]) for tests in groups) else ""
        subject = counted(len(idle), "added test does", "added tests do")
        text = (
            f"{at_least}{subject} not fail without the change, and so {'is' if len(idle) == 1 else 'are'} no evidence."
        )
        yield citing(text, [changed_tests.cite(test, work.protected) for test in idle[:MAX_CITATIONS]], len(idle))
    elif on_old_code and not any(check.get("tested") for check in work.checks):
        if all(status in PASSING for status in on_old_code):
            yield Point("The change's tests also pass without it, and so are no evidence.")
        else:
            yield Point("The change's tests gave no clear result on the base's code, and so are no evidence.")
