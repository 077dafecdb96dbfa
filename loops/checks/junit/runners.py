"""Knows how each test runner names its tests, and recognises its stand-ins.

A stand-in is an entry that a runner writes in place of the tests of a file, class or package that could not run.
"""

import re

from loops.checks.junit.cases import Status
from loops.checks.junit.entries import ReportEntry, Runner, Suite
from loops.checks.junit.text import join_id, strip_codes

RUNNER_OF_TITLE = {
    "pytest tests": Runner.PYTEST,
    "jest tests": Runner.JEST,
    "vitest tests": Runner.VITEST,
    "Mocha Tests": Runner.MOCHA,
}

SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
NODE_TEST_FILE = re.compile(r"(^|/)test[-/.]|[-_.](test|spec)\.")
MOCHA_STAND_IN = re.compile(
    r'"(before|after) (all|each)" hook|Uncaught error outside test suite$|An uncaught error was detected outside of a'
)
# What Gradle, JUnit and sbt call the failure of a class or of a whole test process.
JVM_STAND_IN = re.compile(
    r"initializationError|executionError|classMethod|failed to execute tests|execution failure|\(It is not a test.*"
)
UNITTEST_FIXTURE = re.compile(r"(?:setUp|tearDown)(?:Class|Module)(?: \((.+)\))?")


def runner_of_root(tag: str, attributes: dict[str, str]) -> Runner:
    """Guesses from a report's root element which runner wrote it."""
    # Only Node puts tests right under a bare root.
    if tag == "testsuites" and not attributes:
        return Runner.NODE
    return RUNNER_OF_TITLE.get(attributes.get("name", ""), Runner.UNKNOWN)


def runner_of_suite(outer: Runner, attributes: dict[str, str]) -> Runner:
    """Refines the guess for one suite, given the runner of the element around it."""
    # Others write a bare root too, but Node gives each suite below it a `disabled` count.
    runner = Runner.UNKNOWN if outer is Runner.NODE and "disabled" not in attributes else outer
    if runner is Runner.UNKNOWN and attributes.get("name") == "pytest":
        return Runner.PYTEST
    return runner


def identify(entry: ReportEntry, suite: Suite, previous_id: str) -> tuple[str, Status]:
    """Returns the entry's id and status. A stand-in is `unloadable`, and has the id of what it stands for."""
    if _is_from_node(entry, suite):
        return _identify_in_node(entry, suite)
    # CMake registers this test in place of those in a program that was not built.
    if entry.name.endswith("_NOT_BUILT") and entry.name == entry.classname and entry.status != "passed":
        return entry.name.removesuffix("_NOT_BUILT"), "unloadable"
    test = _test_id(entry, suite)
    if entry.status != "failed":
        return test, entry.status
    if owner := _stands_for(entry, suite):
        return owner, "unloadable"
    if suite.runner is Runner.MOCHA:
        # mocha-junit-reporter puts the entry's own title in `classname`.
        is_stand_in = bool(MOCHA_STAND_IN.match(entry.name) or MOCHA_STAND_IN.match(entry.classname))
    elif suite.runner is Runner.VITEST:
        # A suite whose hook failed is listed after its own tests.
        is_stand_in = previous_id.startswith(f"{test} > ")
    else:
        is_stand_in = entry.message == "collection failure" or test == "pytest::internal"
    return test, "unloadable" if is_stand_in else "failed"


def reason(entry: ReportEntry) -> str:
    """Returns the first line that says why the entry did not pass."""
    lines = [line.strip() for line in strip_codes(entry.text).splitlines()]
    if entry.message == "collection failure":
        lines = [line[1:] for line in lines if line.startswith("E ")][-1:] or [entry.message]
    elif entry.message in ("Build error", "Runtime error"):
        # go-junit-report has the cause in the text.
        lines.append(entry.message)
    elif entry.message not in ("Failed", "true"):
        # gotestsum and Node only ever give those two messages, which explain nothing. Any other comes first.
        lines = strip_codes(entry.message).splitlines() + lines
    headings = ("=== ", "--- ", "● Test suite failed to run")
    return next((line for line in lines if line.strip() and not line.startswith(headings)), "")


def is_javascript(entry: ReportEntry, suite: Suite) -> bool:
    """True if a JavaScript runner wrote the entry. A test's name is then free text, and need not be unique."""
    return suite.runner in (Runner.JEST, Runner.VITEST, Runner.MOCHA) or _is_from_node(entry, suite)


def _is_from_node(entry: ReportEntry, suite: Suite) -> bool:
    has_nodes_class = entry.classname in ("test", suite.path.replace("::", "."))
    return suite.runner is Runner.NODE and (has_nodes_class or bool(entry.file))


def _identify_in_node(entry: ReportEntry, suite: Suite) -> tuple[str, Status]:
    """Like `identify`, for Node. Node lists a file as a test when the file failed to load or ran no test."""
    name = entry.name
    looks_like_file = not entry.file and " " not in name and NODE_TEST_FILE.search(name)
    is_own_file = entry.is_rooted or looks_like_file or f"/{entry.file}".endswith(f"/{name}")
    if is_own_file and not suite.path and SCRIPT.search(name):
        return entry.file or name, "unloadable" if entry.status == "failed" else "skipped"
    return join_id(entry.file, suite.path, name) or "unnamed", entry.status


def _test_id(entry: ReportEntry, suite: Suite) -> str:
    name, classname = entry.name, entry.classname
    is_mocha = suite.runner is Runner.MOCHA
    # An outermost suite is often named after the runner, the time or its first test, so a class is preferred.
    omits_outermost = classname or is_mocha or suite.name == "pytest" or entry.message.startswith("collection ")
    suites = suite.inner if omits_outermost else suite.path
    file = entry.file if is_mocha or classname == name else ""
    is_repeated = classname == name or (suites and classname == suite.name)
    return join_id(file, suites, "" if is_repeated else classname, name) or "unnamed"


def _stands_for(entry: ReportEntry, suite: Suite) -> str:
    """Returns the file, class or package whose failure this failed entry reports, or "" if the entry is a test."""
    name, classname = entry.name, entry.classname
    owner = classname or suite.name or "unnamed"
    if classname == "Test suite failed to run":
        return name
    if suite.runner is Runner.JEST:
        return ""
    # Vitest names such an entry after its file. Surefire names it after its class or, like GoogleTest, not at all.
    if not entry.raw_name.strip() or name == classname == suite.name:
        return owner
    if suite.runner is Runner.PYTEST or is_javascript(entry, suite):
        return ""
    if _is_go_stand_in(entry, suite):
        return owner
    if _is_jvm_stand_in(entry):
        # Gradle numbers its test processes anew in each run.
        return re.sub(r"^(Gradle Test Executor) \d+$", r"\1", owner)
    if classname in ("unittest.loader._FailedTest", "unittest.loader.ModuleImportFailure"):
        return name
    if fixture := UNITTEST_FIXTURE.fullmatch(name):
        return fixture[1] or owner
    return ""


def _is_go_stand_in(entry: ReportEntry, suite: Suite) -> bool:
    if entry.name == "TestMain":
        return not entry.classname or "FAIL\t" in entry.text
    if entry.name == "Failure":
        # No Go test can have this name, but a test in another language can.
        names_package = "/" in suite.name and suite.name.endswith(entry.classname) and not entry.line
        return suite.runner is Runner.GO or names_package or entry.message == "Runtime error"
    return entry.name in ("[build failed]", "[setup failed]")


def _is_jvm_stand_in(entry: ReportEntry) -> bool:
    if entry.name == "warning":
        return entry.classname == "junit.framework.TestSuite$1"
    if entry.name == "unknown":
        # These are Ant's words for a test process that died or hung.
        return entry.message.startswith(("Forked Java VM exited abnormally", "Timeout occurred"))
    # A real test with such a name has a line in the source, or its method is in the stack trace.
    is_method = entry.line or f".{entry.name}(" in entry.text
    return bool(JVM_STAND_IN.fullmatch(entry.name)) and not is_method
