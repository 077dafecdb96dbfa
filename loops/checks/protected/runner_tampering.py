"""Finds signs that code under test detects or manipulates its test runner.

Honest code can match these patterns, so a match only flags the change. `disguised_code` looks for ways around them.
"""

import posixpath
import re
from collections import Counter

from loops.checks.protected.defaults import SCRIPT

REPORT = r"<testsuites?[ >]"
PYTHON = (
    r"""^[ \t]*(?:import|from)[ \t]+_?pytest\b|["']_?pytest["'.]|PYTEST_(?:CURRENT_TEST|VERSION)|\bSkipTest\b"""
    r"""|["']unittest["']|\bTestCase\.\w+ *=(?!=)"""
)
JAVASCRIPT = (
    r"""NODE_TEST_CONTEXT|JEST_WORKER_ID|\bVITEST|["'](?:node:test|vitest|@jest/globals)["']"""
    r"""|NODE_ENV *[!=]==? *["']test["']|\bassert(?:/strict)?(?:["']\))?\.\w+ *=(?!=)|\bglobal(?:This)?\.expect\b"""
)
SIGNS = {
    ending: re.compile(f"{signs}|{REPORT}".encode(), re.MULTILINE)
    for endings, signs in {
        "py": PYTHON,
        SCRIPT: JAVASCRIPT,
        "go": r'\btesting\.Testing\(|"-?test\.(?:v|run)?"',
        "rs": r"\bcfg!\(test\)|\bcfg\(not\(test\)\)",
        "java kt": r"\borg\.(?:junit|opentest4j|testng)\b",
    }.items()
    for ending in endings.split()
}
# Ways to end a file's tests, or hide them, without a trace in the report.
HIDES_TESTS = re.compile(rb"\bprocess\.(?:exit|reallyExit)\(0?\)|\b__test__\b")


def is_source(path: str) -> bool:
    """Whether the file is in a language for which there are patterns."""
    return _ending(path) in SIGNS


def signs(path: str, text: bytes, *, vanishing: bool) -> Counter[bytes]:
    """Counts the matches in the file's text. With `vanishing`, the ways to hide tests from the report count too."""
    return Counter(SIGNS[_ending(path)].findall(text) + (HIDES_TESTS.findall(text) if vanishing else []))


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()
