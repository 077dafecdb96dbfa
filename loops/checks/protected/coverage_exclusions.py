"""Finds changes that take code out of what a coverage tool measures: ignore comments, and the tools' own settings.

Settings that every loop protects, such as `.coveragerc` and those in manifests, are in `defaults` and `manifests`.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable

from loops.checks import runner_output
from loops.checks.protected.command_files import Programs
from loops.checks.protected.defaults import C_SOURCE, SCRIPT
from loops.checks.protected.scan import Trees, is_readable
from loops.definitions.schema import Definition

CODE_ENDINGS = (
    f"{SCRIPT} {C_SOURCE} h hh hpp m mm py pyx go rs java kt scala groovy clj cs fs vb swift dart rb php "
    "pl pm lua r jl ex exs erl hs ml zig nim sol vue svelte astro sh bash"
).split()
# Protected in a loop that measures coverage, as gitignore patterns.
SETTINGS = (
    ".coveragerc* nyc.config.* c8.config.* .istanbul.yml tarpaulin.toml .tarpaulin.toml .grcov.toml "
    "lombok.config .testcoverage.y*ml .simplecov gcovr.cfg gcovr.toml lcovrc .lcovrc *.runsettings"
)
# The files in which a threshold may be set without any command showing it.
THRESHOLD_FILES = " ".join(
    [
        "pyproject.toml setup.cfg tox.ini pytest.ini pytest.toml .coveragerc package.json .nycrc .nycrc.json",
        ".c8rc .c8rc.json jest.config.json pom.xml build.gradle build.gradle.kts",
        *(f"{tool}.config.{end}" for tool in ("jest", "vitest", "vite") for end in ("js", "cjs", "mjs", "ts", "mts")),
    ]
).split()
THRESHOLD = re.compile(
    r"fail[-_]under|check-?coverage|coverageThreshold|\bthresholds\b|--100\b|<goal>check</goal>|violationRules",
    re.IGNORECASE,
)
# The settings that make a plain test command measure coverage.
TURNS_COVERAGE_ON = re.compile(r"""--cov\b|collectCoverage["']?: *true|coverage: *\{[^}]{0,500}enabled: *true|jacoco""")
IGNORES = re.compile(
    rb"pragma[: \t]{0,9}no[ \t]{0,9}(?:cover|branch)|\b(?:istanbul|[cv]8|node:coverage)[ \t]{1,9}(?:ignore|disable)"
    rb"|\bcoverage\(off\)|\bno_coverage\b|\btarpaulin(?:_include|::skip)|\b(?:[LG]COVR?|GRCOV)_EXCL|\bcoverage-ignore\b"
    rb"|:nocov:|\bExcludeFromCodeCoverage|@codeCoverageIgnore",
    re.IGNORECASE,
)
WHY = "it tells the coverage tool to ignore code"


def is_code(path: str) -> bool:
    return posixpath.splitext(path)[1][1:].lower() in CODE_ENDINGS


def measures_coverage(definition: Definition, checks: Programs, text_at_base: Callable[[str], str]) -> bool:
    """Whether a check names a coverage report or has a coverage threshold."""
    if any(check.coverage for check in definition.commands):
        return True
    paths = {posixpath.join(folder, name) for folder in checks.folders for name in THRESHOLD_FILES} | checks.settings
    commands = " ".join([*checks.words, *definition.env.values()])
    settings = "\n".join(map(text_at_base, paths))
    is_on = runner_output.COVERAGE.search(commands) or TURNS_COVERAGE_ON.search(settings)
    return bool(is_on and THRESHOLD.search(f"{commands}\n{settings}"))


def reasons_to_flag(trees: Trees) -> dict[str, str]:
    """Returns a reason for each source file that gains an ignore comment. One that moves with its code is no gain."""
    paths = [path for path in trees.changed if is_code(path)]
    old, new = (
        {path: files[path] for path in paths if path in files and is_readable(files[path])}
        for files in (trees.before, trees.after)
    )
    has = {path: _ignores(text) for path, text in zip(new, trees.read_each(new.values()), strict=True)}
    if not any(has.values()):
        return {}
    had = {path: _ignores(text) for path, text in zip(old, trees.read_each(old.values()), strict=True)}
    gained = {path: found - had.get(path, Counter()) for path, found in has.items()}
    surplus: Counter[bytes] = Counter()
    for path in paths:
        surplus.update(has.get(path, ()))
        surplus.subtract(had.get(path, ()))
    return {path: WHY for path, found in gained.items() if any(surplus[line] > 0 for line in found)}


def _ignores(text: bytes) -> Counter[bytes]:
    """Counts the lines that have an ignore comment. One that stands alone is joined to the line that it acts on."""
    if not IGNORES.search(text):
        return Counter()
    lines = [line for line in map(bytes.strip, text.splitlines()) if line]
    return Counter(
        line + following if line.startswith((b"/", b"#")) else line
        for line, following in zip(lines, [*lines[1:], b""], strict=True)
        if IGNORES.search(line)
    )
