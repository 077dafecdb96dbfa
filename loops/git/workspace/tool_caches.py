"""Recognises the caches and environments that tools leave in a checkout, which nobody means to commit."""

import os
import re
from pathlib import Path

from loops.git.scan import read_plain

CACHE_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv"}
    | {"node_modules", ".nyc_output", ".gradle"}
)
_CACHE_FILES = re.compile(r"\.coverage(\..+\.\w*\d\w*\..+)?|\.eslintcache|\.DS_Store")
# LCOV, Go's profile, Cobertura and JaCoCo.
_COVERAGE_REPORT = re.compile(
    rb"\A(?:\xef\xbb\xbf)?\s*(?:TN:|SF:|mode: (?:set|count|atomic)\b)|<coverage[\s>]|//JACOCO//|<report name="
)
# Package managers and bundlers put one of these in each `node_modules` that they make.
_INSTALLER_MARKS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin", ".cache")


def is_tool_cache(checkout: Path, path: str, is_folder: bool) -> bool:
    name = path.rpartition("/")[2]
    if not is_folder:
        return bool(_CACHE_FILES.fullmatch(name))
    return name in CACHE_FOLDERS or _is_virtual_environment(checkout / path)


def may_be_handwritten(checkout: Path, path: str) -> bool:
    """True for a nested `node_modules` that no installer made, such as a test's fixture."""
    return path.endswith("/node_modules") and not any(
        os.path.lexists(checkout / path / mark) for mark in _INSTALLER_MARKS
    )


def is_report(file: Path) -> bool:
    """Whether the file starts as a JUnit report or a coverage report does."""
    start = read_plain(file, 4096) or b""
    return b"<testsuite" in start or is_coverage_report(start)


def is_coverage_report(start: bytes) -> bool:
    return bool(_COVERAGE_REPORT.search(start))


def _is_virtual_environment(folder: Path) -> bool:
    return os.path.lexists(folder / "pyvenv.cfg") and os.path.lexists(folder / "bin/python")


def ignores_itself(folder: Path) -> bool:
    """Whether the folder has a `.gitignore` whose only rule is `*`, as many tools give their output folder."""
    lines = (read_plain(folder / ".gitignore", 4096) or b"").splitlines()
    return [line for line in lines if line and not line.startswith(b"#")] == [b"*"]
