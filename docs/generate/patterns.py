"""The tables of default protected patterns."""

import re
import textwrap

from docs.generate.markdown import code_list, table
from loops.checks.protected import defaults

# Groups for the reader only. A pattern goes into the first group whose regular expression it contains, so each list
# ends with one that takes all the rest.
TEST_GROUPS = {"Python": r"\.py$", "Go": r"\.go$", "Rust": r"\.rs$", "JVM": r"\.java$|[A-Z]", "Any language": ""}
RUNNER_GROUPS = {
    "Python: test runners": r"conftest|pytest|^tox|^nox|coverage",
    "Python: imports and environments": r"customize|\.pth|\.pyc|-info|egg-|venv|site-packages|^pip|^uv|python",
    "JavaScript: test runners": r"jest|vitest|setupTests|mocks|mocha|^ava|karma|playwright|cypress|taprc|nycrc|c8rc",
    "JavaScript: Node and packages": r"node|npm|yarn|^bun|nvm",
    "Go": r"^go\.",
    "Rust": r"cargo|nextest|rust",
    "JVM": r"mvn|gradle|junit|testng",
    "CMake and CTest": r"CTest|CMake|Dart",
    "Any language": "",
}


def default_tables() -> str:
    sections = {
        "Tests": table(("For", "Patterns"), _test_rows()),
        "Runner configuration": table(("For", "Patterns"), _grouped(defaults.RUNNERS, RUNNER_GROUPS)),
        "CI": _paragraph(defaults.CI),
        "Agent instructions": _paragraph(defaults.INSTRUCTIONS),
    }
    return "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections.items())


def tool_table() -> str:
    rows = [(tool, code_list(patterns.split(), " ")) for tool, patterns in defaults.OF_TOOLS.items()]
    return table(("Tool", "Patterns"), rows)


def support_list() -> str:
    return _paragraph(defaults.TEST_SUPPORT)


def _test_rows() -> list[tuple[str, str]]:
    """Returns the rows for test files. A name that is protected with all of a language's endings is listed once."""
    rest = list(defaults.TESTS)
    rows = []
    for language, words in (("JavaScript and TypeScript", defaults.SCRIPT), ("C and C++", defaults.C_SOURCE)):
        endings = words.split()
        all_stems = dict.fromkeys(pattern.rpartition(".")[0] for pattern in rest)
        stems = [stem for stem in all_stems if all(f"{stem}.{ending}" in rest for ending in endings)]
        covered = {f"{stem}.{ending}" for stem in stems for ending in endings}
        rest = [pattern for pattern in rest if pattern not in covered]
        listed = code_list((f"{stem}.EXT" for stem in stems), " ")
        rows.append((language, f"{listed}, where `EXT` is one of {code_list(endings, ' ')}"))
    return rows + _grouped(rest, TEST_GROUPS)


def _grouped(patterns: list[str], groups: dict[str, str]) -> list[tuple[str, str]]:
    members: dict[str, list[str]] = {group: [] for group in groups}
    for pattern in patterns:
        group = next(group for group, expression in groups.items() if re.search(expression, pattern))
        members[group].append(pattern)
    return [(group, code_list(found, " ")) for group, found in members.items() if found]


def _paragraph(patterns: list[str]) -> str:
    return textwrap.fill(code_list(patterns, " "), 120, break_on_hyphens=False)
