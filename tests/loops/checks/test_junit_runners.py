"""What runners write besides plain passes and failures: tests that did not run, stand-ins, retries and colours."""

import subprocess

import pytest

from loops.checks import junit
from loops.checks.compare_tests import compare
from loops.checks.junit import Case
from tests.support import needs
from tests.support.repos import write

FAILURE = '<failure message="no"/>'
GO_PROPERTY = '<properties><property name="go.version" value="go1.22"/></properties>'


def case(name, body="", classname="shop.CartTest", more=""):
    return f'<testcase name="{name}" classname="{classname}" {more}>{body}</testcase>'


def suite(*cases, name="shop.CartTest"):
    """With the default name, this is a class's report as Gradle writes it."""
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'


def attempts(name, outcomes, **keys):
    """An entry for each letter: p passed, f failed, g failed for another reason, and s was skipped."""
    bodies = {"p": "", "f": FAILURE, "g": '<failure message="other"/>', "s": "<skipped/>"}
    return "".join(case(name, bodies[outcome], **keys) for outcome in outcomes)


def statuses(tests):
    return {test: found.status for test, found in tests.items()}


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "r.xml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return junit.read(tmp_path, "r.xml", **keys)

    return read


@pytest.mark.parametrize(
    ("more", "body", "status"),
    [
        ('status="disabled"', "", "skipped"),
        ('status="notrun"', "", "skipped"),
        ('status="NOT_RUN"', "", "skipped"),
        ('status="run" result="skipped"', "", "skipped"),
        ('result="suppressed"', "", "skipped"),
        ('status="untested"', "", "skipped"),
        ('ignored="true"', "", "skipped"),
        ('executed="False"', "", "skipped"),
        ("", "<disabled/>", "skipped"),
        ('status="fail"', "", "failed"),
        ('result="timeout"', "<skipped/>", "failed"),
        ('status="notrun"', FAILURE, "failed"),
        ('status="run" result="completed" disabled="false"', "", "passed"),
        ("", "<flakyError/>", "flaky"),
        ("", f"<flakyFailure/>{FAILURE}", "failed"),
    ],
)
def test_an_entry_states_its_status_in_attributes_or_children(more, body, status, read):
    assert statuses(read(suite(case("a", body, more=more)))) == {"shop.CartTest::a": status}


def test_a_failing_test_that_is_disabled_in_ctest_is_not_fixed(tmp_path):
    def run(text):
        write(tmp_path, {"CTestTestfile.cmake": text})
        subprocess.run([needs.program("ctest"), "--output-junit", "r.xml"], cwd=tmp_path, capture_output=True)
        return junit.read(tmp_path, "r.xml")

    tests = "add_test(ok true)\nadd_test(bad false)\n"
    found = compare(run(tests), run(f"{tests}set_tests_properties(bad PROPERTIES DISABLED TRUE)\n"))
    assert (list(found.fixed), list(found.skipped)) == ([], ["bad"])


EXECUTOR, PACKAGE = "Gradle Test Executor 7", "example.com/shop/cart"
RUNTIME_ERROR = '<error message="Runtime error">panic: no</error>'


@pytest.mark.parametrize(
    ("report", "owner"),
    [
        (suite(case("executionError", FAILURE)), "shop.CartTest"),
        (suite(case("classMethod", FAILURE)), "shop.CartTest"),
        (suite(case("classMethod", FAILURE), case("executionError", FAILURE)), "shop.CartTest"),
        (suite(case("failed to execute tests", FAILURE, EXECUTOR), name=EXECUTOR), "Gradle Test Executor"),
        (suite(case("(It is not a test it is a sbt.testing.SuiteSelector)", FAILURE)), "shop.CartTest"),
        (suite(case("unknown", '<error message="Forked Java VM exited abnormally."/>')), "shop.CartTest"),
        (suite(case("warning", FAILURE, "junit.framework.TestSuite$1")), "junit.framework.TestSuite$1"),
        (suite(case("Failure", RUNTIME_ERROR, PACKAGE), name=PACKAGE), PACKAGE),
        (suite(case("Failure", RUNTIME_ERROR, "cart"), name="cart"), "cart"),
        (suite(GO_PROPERTY, case("Failure", '<failure message="Failed"/>', "cart"), name="cart"), "cart"),
        (suite(case("Failure", '<failure message="Failed"/>', "cart"), name=PACKAGE), "cart"),
        (suite(case("[build failed]", '<error message="Build error"/>', PACKAGE), name=PACKAGE), PACKAGE),
        (suite(case("setUpClass (shop.CartTest)", "<error/>", "")), "shop.CartTest"),
        (suite(case("shop", "<error/>", "unittest.loader._FailedTest")), "shop"),
        (suite(case("", FAILURE, ""), name="NonTestSuiteFailure"), "NonTestSuiteFailure"),
        (suite(case("cart_NOT_BUILT", "<skipped/>", "cart_NOT_BUILT")), "cart"),
        (suite("<error>The browser crashed</error>"), "shop.CartTest"),
    ],
    ids=lambda value: value[-90:],
)
def test_a_stand_in_is_no_test_and_its_repair_is_a_fix(report, owner, read):
    base = read(report)
    assert statuses(base) == {owner: "unloadable"}
    found = compare(base, read(suite(case("adds"))))
    assert (list(found.fixed), list(found.lost)) == ([owner], [])


@pytest.mark.parametrize(
    "report",
    [
        suite(case("classMethod", "<failure>no\n\tat shop.CartTest.classMethod(CartTest.java:9)</failure>")),
        suite(case("executionError()", FAILURE)),
        suite(case("executionError")),
        suite(case("Failure", FAILURE)),
        suite(case("Failure", FAILURE, "Typed/0", 'file="a.cc" line="3"'), name="Typed/0"),
        suite(case("unknown", FAILURE)),
        suite(case("warning", FAILURE)),
        suite(case("classMethod", FAILURE), name="pytest"),
        f'<testsuites name="vitest tests">{suite(case("Failure", FAILURE, "a/b.js"), name="a/b.js")}</testsuites>',
        f"<testsuites>{case('failed to execute tests', FAILURE, 'test')}</testsuites>",
    ],
)
def test_a_real_test_with_the_name_of_a_stand_in_can_go_missing(report, read):
    base = read(report)
    assert list(compare(base, read(suite(case("adds")))).missing) == list(base) != []


def test_the_cause_of_a_go_panic_is_its_message(read):
    assert read(suite(case("Failure", RUNTIME_ERROR, PACKAGE))) == {PACKAGE: Case("unloadable", "panic: no")}


REPORTS = {
    "unknown": lambda cases: suite(cases, name="all"),
    "bare": lambda cases: f"<testsuites>{cases}</testsuites>",
    "gradle": suite,
    "go": lambda cases: suite(GO_PROPERTY, cases),
    "pytest": lambda cases: suite(cases, name="pytest"),
    "jest": lambda cases: f'<testsuites name="jest tests">{suite(cases)}</testsuites>',
}


@pytest.mark.parametrize(
    ("runners", "outcomes", "other", "exit_code", "expected"),
    [
        ("unknown bare gradle go pytest", "fp", "p", 0, "flaky"),
        ("unknown bare gradle go pytest", "fgp", "p", 0, "flaky"),
        ("unknown gradle go pytest", "fp", "ff", 1, "flaky"),
        ("gradle pytest", "fp", "f", 1, "flaky"),
        ("unknown gradle go pytest", "fff", "p", 1, "failed"),
        ("gradle go pytest", "fg", "p", 1, "failed"),
        ("pytest", "ppp", "f", 1, "flaky"),
        ("pytest", "ppf", "p", 1, "failed"),
        ("gradle", "sp", "p", 0, "flaky"),
        ("gradle go", "pp", "fp", 0, "passed"),
        ("unknown", "pfp", "p", 0, "passed flaky"),
        # In the rest nothing shows a retry, so a failure stays one.
        ("unknown gradle jest", "fp", "p", 1, "failed passed"),
        ("unknown gradle jest", "fp", "p", None, "failed passed"),
        ("go pytest", "fp", "p", 1, "failed"),
        ("go", "fp", "f", 1, "failed"),
        ("unknown jest", "fp", "f", 1, "failed passed"),
        ("unknown gradle jest", "pf", "p", 0, "passed failed"),
        ("unknown jest", "fg", "p", 1, "failed failed"),
        ("unknown gradle jest", "pp", "p", 0, "passed passed"),
        ("jest", "fp", "p", 0, "failed passed"),
        ("jest", "ff", "p", 1, "failed failed"),
    ],
)
def test_entries_with_one_name_are_attempts_or_tests(runners, outcomes, other, exit_code, expected, read):
    for runner in runners.split():
        tests = read(REPORTS[runner](attempts("adds", outcomes) + attempts("other", other)), exit_code=exit_code)
        assert [found.status for test, found in tests.items() if "::adds" in test] == expected.split(), runner


@pytest.mark.parametrize("runner", ["unknown", "gradle", "go", "pytest"])
def test_a_retry_does_not_change_the_ids(runner, read):
    def ids(adds, other, exit_code):
        return list(read(REPORTS[runner](attempts("adds", adds) + attempts("other", other)), exit_code=exit_code))

    assert ids("p", "p", 0) == ids("fp", "p", 0) == ids("ffp", "fff", 1) == ids("p", "fff", 1)


@pytest.mark.parametrize(
    "cases",
    [
        # Two parameterised methods of one class.
        attempts("[1] 2", "fp") + attempts("other()", "f"),
        case("adds", FAILURE, more='line="1"') + case("adds", more='line="9"') + attempts("other", "ff"),
        # Each test runs in two browsers.
        attempts("it adds", "fp") + attempts("it pays", "ff") + attempts("it opens", "pp"),
    ],
)
def test_another_failure_does_not_make_two_tests_one(cases, read):
    assert [found.status for found in read(suite(cases), exit_code=1).values()][:2] == ["failed", "passed"]


@pytest.mark.parametrize(("second", "expected"), [("a/2.xml", ["flaky"]), ("b/1.xml", ["failed", "passed"])])
def test_a_retry_may_have_a_report_of_its_own_but_not_in_another_module(second, expected, tmp_path):
    write(tmp_path, {"a/1.xml": suite(case("adds", FAILURE)), second: suite(case("adds"))})
    assert [found.status for found in junit.read(tmp_path, "*/*.xml", exit_code=0).values()] == expected


def test_a_class_that_loads_on_a_retry_has_flaky_tests(read):
    report = suite(case("initializationError", FAILURE), case("adds()"), case("initializationError"))
    assert read(report, exit_code=0) == {"shop.CartTest::adds()": Case("flaky", "no")}


@pytest.mark.parametrize("escape", ["\x1b", "&#27;", "&#x1B;", "&#x001b;", "#x1B", "&amp;#27;", "\ufffd", "␛"])
def test_colours_are_kept_out_of_ids_and_messages(escape, read):
    link = f"{escape}]8;;file:///a.js{escape}\\a.js{escape}]8;;{escape}\\"
    body = f"<failure>{escape}[2K\n{escape}[38;5;9mwrong{escape}[0m in {link}</failure>"
    assert read(suite(case(f"{escape}[1madds{escape}[m", body))) == {
        "shop.CartTest::adds": Case("failed", "wrong in a.js")
    }


@pytest.mark.parametrize(
    "bad", [b"\0", b"\x08", b"\xff", b"\xef\xbf\xbe", b"&#0;", b"&#xD83D;", b"&#9999999;", b"#x07"]
)
def test_other_forbidden_characters_are_left_out(bad, read):
    report = suite(case("a@b &#233;", '<failure message="n@o"><![CDATA[@]]></failure>')).encode().replace(b"@", bad)
    assert read(report) == {"shop.CartTest::ab é": Case("failed", "no")}


def test_a_character_may_lie_across_two_pieces_of_a_large_report(read):
    head = '<testsuite><testcase name="'
    for shift in range(1, 8):
        padding = " " * (2**20 - len(head) - shift)
        assert read(f'{padding}{head}é&#27;[0ma"/></testsuite>') == {"éa": Case("passed")}


def test_a_report_that_declares_utf_16_but_is_utf_8(read):
    assert list(read(f'<?xml version="1.0" encoding="utf-16"?>{suite(case("é"))}')) == ["shop.CartTest::é"]


def test_node_reports_an_error_with_colours(tmp_path):
    source = r"require('node:test')('adds', () => { throw new Error('\x1b[31mexpected\x1b[39m 2\0') })"
    write(tmp_path, {"a.test.js": source})
    options = ["--test", "--test-reporter=junit", "--test-reporter-destination=r.xml"]
    subprocess.run([needs.program("node"), *options], cwd=tmp_path)
    assert list(junit.read(tmp_path, "r.xml").values()) == [Case("failed", "expected 2")]
