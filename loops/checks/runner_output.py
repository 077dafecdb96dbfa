"""What test runners and compilers say in their output, for the cases that a JUnit report does not cover."""

import re

# How compilers and runners say that tests could not be built or loaded.
NOT_BUILT = re.compile(
    r"\[(build|setup) failed\]|could not compile|^error\[E\d+\]|COMPILATION ERROR|Compilation failed|error TS\d+"
    r"|errors? during collection|Test suite failed to run|Failed to (load|resolve) (url|import)",
    re.MULTILINE,
)
# How a running test says that the code lacks a module or a name.
MISSING_NAME = re.compile(
    r"\b(Import|ModuleNotFound|Name|Reference)Error\b|AttributeError: (module|type object|'\w+' object)"
    r"|unexpected keyword argument|is not a (function|constructor)|Cannot find (module|package)"
    r"|does not provide an export named|NoSuchMethodError|NoClassDefFoundError"
)
NO_MODULE = re.compile(r"No module named|Cannot find (module|package)")
SOME_RAN = re.compile(r"\b[1-9]\d* (passed|passing|failed|failing)\b|^ok\s|^[ \t]*--- FAIL: |^Ran \d", re.MULTILINE)
ASSERTION = re.compile(
    r"Assertion(Failed)?Error|ComparisonFailure|^[ \t]*--- FAIL: |panicked at|^not ok ", re.MULTILINE
)
NO_TESTS = re.compile(
    r"no tests (ran|found|were found|to run)|no test files|Ran 0 tests|collected 0 items|file or directory not found"
    r"|Could not find '|Start directory is not importable",
    re.IGNORECASE,
)
# The closing lines of pytest, unittest, Jest, Vitest, Node and Cargo when tests ran and none failed.
ALL_PASSED = re.compile(
    r"^[= ]*\d+ passed(?!.*\b(failed|errors?)\b).* in [\d.]+s|^OK( \(.*\))?$|^ *Tests:? ++(?!.*failed).*\d passed"
    r"|^[#\u2139] fail 0$|^test result: ok\.",
    re.MULTILINE,
)
SOME_FAILED = re.compile(
    r"\b[1-9]\d* (failed|failing)\b|^FAILED\b|^[#\u2139] fail [1-9]|^[ \t]*--- FAIL: ", re.MULTILINE
)
COVERAGE = re.compile(r"coverage|--?cov\b|-cover|\b(c8|nyc|jacoco|llvm-cov|tarpaulin|fail[-_]under)\b", re.IGNORECASE)


def says_all_passed(output: str) -> bool:
    return bool(ALL_PASSED.search(output)) and not (SOME_FAILED.search(output) or NOT_BUILT.search(output))


def build_failures(output: str) -> set[str]:
    """Returns the lines that report a failure to build or load tests, without their numbers."""
    return {re.sub(r"\d+", "", line).strip() for line in output.splitlines() if NOT_BUILT.search(line)}
