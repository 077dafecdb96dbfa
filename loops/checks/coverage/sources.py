"""Tells the product's source files from tests, settings and documents."""

from pathspec import PathSpec

from loops.checks.protected import defaults
from loops.checks.protected.coverage_exclusions import is_code

_TESTS = PathSpec.from_lines("gitignore", [*defaults.TESTS, "conftest.py"])
_SETTINGS = PathSpec.from_lines("gitignore", [*defaults.RUNNERS, "vite.config.*", "*.d.ts", "*.d.[cm]ts"])


def is_test(path: str) -> bool:
    return _TESTS.match_file(path)


def is_source(path: str) -> bool:
    """Whether the path is that of code which a coverage report ought to mention."""
    return is_code(path) and not is_test(path) and not _SETTINGS.match_file(path)
