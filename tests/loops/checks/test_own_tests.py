"""What runs of a change's tests on the base's code show, and what a failed protected pass means."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.checks import own_tests, protected_pass
from loops.checks.baseline import Baseline
from loops.checks.judge import CommandRun, ran_no_test
from loops.checks.junit import Case
from loops.checks.reruns import CheckRuns
from loops.definitions.schema import Check
from tests.loops.checks.test_baselines import CHECK, NOT_SET_UP, base, run

PLAIN = Check(name="a", run="a")
NO_BUILD = CommandRun(1, output="error[E0425]: cannot find function", report_fault="It wrote no report.")


def shown(baseline, with_change, *on_old_code, edits_tests=True):
    found = own_tests.tested(baseline, run(with_change), [*map(run, on_old_code)], edits_tests=edits_tests)
    return found and (found["how"], [test["id"] for test in found["tests"]])


@pytest.mark.parametrize(
    ("at_base", "with_change", "on_old_code", "expected"),
    [
        ("+a", "+a +b +c", ["+a -b +c"] * 2, ("assertion", ["b"])),
        # An edited test.
        ("+a", "+a", ["-a"] * 2, ("assertion", ["a"])),
        ("+a", "+a +b", ["+a !m"] * 2, ("import", ["b"])),
        # The runner stopped at the module that it could not load, and only the added test is named.
        ("+a", "+a +b", ["!m"] * 2, ("import", ["b"])),
        ("+a +b", "+a +b", ["+a !m"] * 2, ("import", ["m"])),
        ("+a", "+a +b", [NO_BUILD] * 2, ("import", ["b"])),
        ("+a", "+a +b", ["+a +b"], None),
        # The runs disagree.
        ("+a", "+a +b", ["+a -b", "+a +b"], None),
        ("+a", "+a +b +c", ["+a -b +c", "+a +b -c"], None),
        # The test does not run with the change.
        ("+a", "+a ~b", ["+a -b"] * 2, None),
        ("+a", "+a", ["+a !m"] * 2, None),
        # The code makes the case, so it is absent without having failed.
        ("+a[1]", "+a[1] +a[2]", ["+a[1]"], None),
        ("+a -z", "+a +b -z", ["+a +b -z"] * 2, None),
        ("+a", "+a +b", [NOT_SET_UP] * 2, None),
    ],
)
def test_only_a_test_that_needs_the_change_is_evidence(at_base, with_change, on_old_code, expected):
    assert shown(base(at_base), with_change, *on_old_code) == expected


@pytest.mark.parametrize("record", ["known_flaky", "suspected"])
def test_a_flaky_test_is_no_evidence(record):
    assert shown(base("+a", **{record: frozenset("a")}), "+a +b", "-a +b", "-a +b") is None


def test_a_missing_name_is_told_from_a_failed_assertion():
    cases = {"b": Case("failed", "AttributeError: module 'calc' has no attribute 'double'")}
    assert shown(base("+a"), "+a +b", *[CommandRun(1, cases=cases)] * 2) == ("import", ["b"])


@pytest.mark.parametrize(
    ("output", "how"),
    [("E  AssertionError", "assertion"), ("FAIL\tx [build failed]", "import"), ("It went wrong.", "unknown")],
)
def test_without_a_report_the_output_says_how_the_tests_failed(output, how):
    passed, failed = CommandRun(0), CommandRun(1, output=output)
    assert shown(Baseline(PLAIN, [passed]), passed, failed, failed) == (how, [])
    assert shown(Baseline(PLAIN, [passed]), passed, failed, passed) is None
    assert shown(Baseline(PLAIN, [failed, passed]), passed, failed, failed) is None


REPORTS = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from("+-~"), min_size=1).map(
    lambda tests: " ".join(status + name for name, status in tests.items())
)


@given(REPORTS, REPORTS, REPORTS, REPORTS)
def test_a_named_test_passes_with_the_change_and_fails_in_both_runs_without_it(at_base, with_change, first, second):
    _, tests = shown(base(at_base), with_change, first, second) or ("", [])
    for test in tests:
        assert f"+{test}" in with_change
        assert (f"-{test}" in first, f"-{test}" in second, f"-{test}" in at_base) == (True, True, False)


@pytest.mark.parametrize(
    ("at_base", "protected", "mends"),
    [
        ("+a +b", "+a -b", False),
        ("+a +b", "!m", False),
        ("+a -b", "+a -b", True),
        # One test is fixed, and another's expectation changes.
        ("+a -b", "-a +b", False),
        # What failed at the base is not known.
        ("+a !m", "+a -b", True),
    ],
)
def test_only_an_edit_to_a_red_test_is_answered_with_a_brief(at_base, protected, mends):
    trial = CheckRuns(base(at_base, at_base), [run(protected)])
    assert protected_pass.mends_a_red_test(trial, only_adds_tests=False) is mends


@pytest.mark.parametrize(
    ("committed", "lost"),
    [("+a +t[x0] +t[x1] +t[y]", []), ("+a +t[x] +b", ["t[y]"]), ("~a +t[x] +t[y]", ["a"]), ("+t[x] +t[y] +b", ["a"])],
)
def test_an_addition_may_renumber_cases_but_not_lose_one(committed, lost):
    trial = CheckRuns(base("+a +t[x] +t[y]"), [run(committed)], strict=False)
    assert protected_pass.tests_that_stopped_running(trial) == lost


@pytest.mark.parametrize(
    ("words", "output", "expected"),
    [
        ("+a", "Coverage 80% is too low", True),
        ("+a -b", "Coverage 80% is too low", False),
        ("+a", "Lint failed", False),
    ],
)
def test_a_threshold_is_told_from_other_failures(words, output, expected):
    failed = replace(run(words), exit_code=1, output=output)
    assert protected_pass.misses_only_coverage(CheckRuns(base(failed), [failed]), ()) is expected


def test_a_threshold_can_be_a_check_of_its_own_if_another_runs_the_tests():
    failed = CommandRun(2, output="Coverage failure: total of 80 is less than fail-under=90")
    threshold = CheckRuns(Baseline(PLAIN, [failed]), [failed])
    assert protected_pass.misses_only_coverage(threshold, [CheckRuns(base("+a"), [run("+a")])])
    assert not protected_pass.misses_only_coverage(threshold, [])


def test_tolerating_failures_does_not_hide_a_package_that_stops_building():
    baseline = Baseline(CHECK.model_copy(update={"tolerate_existing": True}), [run("+a -b")] * 2)
    assert baseline.judge(run("+a -b"), strict=True).status == "passed"
    broken = replace(run("+a -b"), output="FAIL\texample.com/tool [build failed]")
    assert baseline.judge(broken, strict=True).status == "failed"


@pytest.mark.parametrize(
    ("check", "result", "expected"),
    [
        (CHECK, run("!m"), True),
        (CHECK, run("+a !m"), False),
        (CHECK, CommandRun(1, report_fault="It wrote no report."), True),
        (PLAIN, CommandRun(1, output="python: No module named pytest"), True),
        (PLAIN, CommandRun(1, output="No module named yaml\n1 failed, 3 passed"), False),
        (PLAIN, CommandRun(1, output="Expected 42"), False),
    ],
)
def test_a_run_in_which_no_test_ran_is_recognised(check, result, expected):
    assert ran_no_test(check, result) is expected
