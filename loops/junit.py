"""Reads the JUnit reports that a check wrote.

This runs outside the sandbox on a folder that untrusted code wrote, so each name is opened relative to its folder's
descriptor and no link is followed.
"""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError, iterparse

MAX_BYTES = 64 * 2**20
MAX_REPORTS = 20_000
MAX_TESTS = 200_000
MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 64
MAX_ID = 500

SUITES = ("testsuites", "testsuite")
SOURCE = re.compile(r"(^pom\.xml|\.(py|[cm]?[jt]sx?|go|rs|java|kt|rb|c|h|sh|md|toml|json|ya?ml))$")
SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
NODE_TEST_FILE = re.compile(r"(^|/)test[-/.]|[-_.](test|spec)\.")
MOCHA_HOOK = re.compile(r'"(before|after) (all|each)" hook')

# `unloadable` is no test: it stands for a file, module or package whose tests could not be collected or built.
# `flaky` is a test that failed and then passed when the runner itself tried it again.
Status = Literal["passed", "failed", "skipped", "unloadable", "flaky"]


class Case(NamedTuple):
    status: Status
    # The first line of why it did not pass, in up to 200 characters.
    message: str = ""


class BadReport(Exception):
    """The message is a sentence that names the report and the cause."""


def clear(checkout: Path, pattern: str) -> None:
    """Deletes the reports that are already there. Raises BadReport."""
    with _matches(checkout, pattern) as matches:
        for match in matches:
            if match.regular and _is_source(match, pattern):
                raise BadReport(f"The JUnit pattern {pattern} matches {match.path}, which is not a report.")
    with _matches(checkout, pattern) as matches:
        for match in matches:
            os.unlink(match.name, dir_fd=match.folder)


def read(checkout: Path, pattern: str, *, exit_code: int | None = None) -> dict[str, Case]:
    """Every test in the matching reports, by an id that is the same in any checkout. Raises BadReport."""
    reader = _Reader(checkout)
    with _matches(checkout, pattern) as matches:
        for match in matches:
            with _open(match) as file:
                reader.add(file, match.path)
    if not reader.path:
        raise BadReport(f"The check wrote no JUnit report at {pattern}.")
    return reader.tests


class _Match(NamedTuple):
    folder: int
    name: str
    path: str
    regular: bool


@contextmanager
def _matches(checkout: Path, pattern: str) -> Iterator[Iterator[_Match]]:
    if {"", ".", "..", ".git"} & set(pattern.split("/")):
        raise BadReport(f"The JUnit report {pattern} must be inside the checkout.")

    def limited(matches: Iterator[_Match]) -> Iterator[_Match]:
        yield from islice(matches, MAX_REPORTS)
        if next(matches, None):
            raise BadReport(f"The JUnit pattern {pattern} matches more than {MAX_REPORTS:,} files.")

    try:
        with closing(_walk(pattern, None, str(checkout), "", {0})) as matches:
            yield limited(matches)
    except OSError as error:
        raise BadReport(f"The JUnit report {pattern} cannot be reached: {error.strerror}.") from None


def _walk(pattern: str, parent: int | None, name: str, prefix: str, steps: set[int]) -> Generator[_Match, None, None]:
    """`steps` are the parts of the pattern that a name in this folder may match, so no folder is listed twice."""
    parts = pattern.split("/")
    if prefix.count("/") > MAX_DEPTH:
        raise BadReport(f"The JUnit pattern {pattern} reaches more than {MAX_DEPTH} folders deep.")
    for step, part in enumerate(parts[:-1]):
        if step in steps and part == "**":
            steps.add(step + 1)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = prefix + entry.name.encode(errors="replace").decode()
            named = {step for step in steps if parts[step] == entry.name}
            unsearched = entry.name in (".git", "node_modules")
            hits = named | {step for step in steps if not unsearched and fnmatchcase(entry.name, parts[step])}
            if entry.is_dir(follow_symlinks=False):
                if len(parts) - 1 in named:
                    raise BadReport(f"The JUnit report {path} is a folder.")
                inner = {step + (parts[step] != "**") for step in hits} - {len(parts)}
                yield from _walk(pattern, folder, entry.name, path + "/", inner) if inner else ()
            elif len(parts) - 1 in hits:
                yield _Match(folder, entry.name, path, entry.is_file(follow_symlinks=False))
            elif named and entry.is_symlink():
                raise BadReport(f"The JUnit report {pattern} is behind the symbolic link {path}.")
    finally:
        os.close(folder)


@contextmanager
def _open(match: _Match) -> Iterator[BinaryIO]:
    if match.regular:
        # The flags and the second look cover a file that was swapped after its folder was listed.
        descriptor = os.open(match.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=match.folder)
        with os.fdopen(descriptor, "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                yield file
                return
    raise BadReport(f"The JUnit report {match.path} is not a regular file.")


def _is_source(match: _Match, pattern: str) -> bool:
    """By its name or, where the pattern takes any name, by being another kind of XML."""
    if SOURCE.search(match.name):
        return True
    if pattern.rpartition("/")[2].startswith("*."):
        with _open(match) as file, suppress(ParseError, ValueError, LookupError):
            for _, root in iterparse(BytesIO(file.read(2**16)), ["start"]):
                return root.tag not in SUITES
    return False


@dataclass
class _Entry:
    """A `testcase` element."""

    name: str
    classname: str
    file: str
    status: Status = "passed"
    message: str = ""
    # The start of the text in the element that set the status.
    text: str = ""
    todo: bool = False
    # The name was a path in the checkout.
    rooted: bool = False


class _Suite(NamedTuple):
    name: str = ""
    # The names of the suites down to this one, with and without the outermost.
    path: str = ""
    inner: str = ""
    node: bool = False


class _Reader:
    """The XML parser's target. It builds no tree, so memory grows with the tests and not with their output."""

    def __init__(self, checkout: Path) -> None:
        self.roots = sorted({str(checkout.absolute()), str(checkout.resolve())}, key=len, reverse=True)
        self.tests: dict[str, Case] = {}
        self.repeats: Counter[str] = Counter()
        self.size = self.elements = self.entries = 0
        self.path = self.title = self.previous = ""
        self.tags: list[str] = []
        self.suites: list[_Suite] = []
        self.entry: _Entry | None = None
        self.wants_text = False

    def add(self, file: BinaryIO, path: str) -> None:
        self.path = path
        size = os.fstat(file.fileno()).st_size
        self.size += size
        self.limit(self.size, MAX_BYTES, "bytes")
        if not size:
            raise BadReport(f"The JUnit report {path} is empty.")
        parser = DefusedXMLParser(target=self, forbid_dtd=True)
        try:
            # Large pieces, because expat before 2.6 scans an unfinished tag again with each one.
            for _ in range(0, size, 2**20):
                parser.feed(file.read(2**20))
            parser.close()
        except DefusedXmlException:
            raise BadReport(f"The JUnit report {path} has a DTD or entities, which are refused.") from None
        except (ParseError, ValueError, LookupError) as error:
            raise BadReport(f"The JUnit report {path} is not valid XML: {error!s:.200}.") from None

    def limit(self, count: int, most: int, what: str) -> None:
        if count > most:
            raise BadReport(f"The JUnit report {self.path} goes past the limit of {most:,} {what}.")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.elements += 1
        self.limit(self.elements, MAX_ELEMENTS, "elements")
        self.limit(len(self.tags) + 1, MAX_DEPTH, "levels")
        if not self.tags:
            if tag not in SUITES:
                raise BadReport(f"The file {self.path} is not a JUnit report: it starts with <{tag:.50}>.")
            self.title = attributes.get("name", "")
            # Only Node puts tests right under a bare root, and `disabled` on each suite below one.
            self.suites = [_Suite(node=tag == "testsuites" and not attributes)]
        if tag == "testsuite":
            name, outer = self.plain(attributes.get("name", "")), self.suites[-1]
            inner = _join(outer.inner, name) if len(self.suites) > 1 else ""
            self.suites.append(_Suite(name, _join(outer.path, name), inner, outer.node and "disabled" in attributes))
        elif tag == "testcase" and self.tags[-1] in SUITES and not self.entry:
            self.entries += 1
            self.limit(self.entries, MAX_TESTS, "tests")
            name, classname, file = (self.plain(attributes.get(key, "")) for key in ("name", "classname", "file"))
            self.entry = _Entry(name, classname, file, rooted=attributes.get("name", "").startswith(tuple(self.roots)))
        elif (entry := self.entry) and self.tags[-1] == "testcase":
            # Node writes a failure beside a todo that throws, and still exits 0.
            todo = tag == "skipped" and attributes.get("type") == "todo"
            failed = tag in ("failure", "error", "rerunFailure", "rerunError")
            if todo or ((failed or tag == "skipped") and entry.status != "failed" and not entry.todo):
                entry.status, entry.todo = "failed" if failed else "skipped", todo
                entry.message, entry.text, self.wants_text = attributes.get("message", "")[:4096], "", True
        self.tags.append(tag)

    def data(self, text: str) -> None:
        if self.wants_text and self.entry and len(self.entry.text) < 8192:
            self.entry.text += text[:8192]

    def end(self, tag: str) -> None:
        self.tags.pop()
        self.wants_text = False
        if tag == "testsuite":
            self.suites.pop()
        elif tag == "testcase" and self.entry:
            self.keep(self.entry)
            self.entry = None

    def keep(self, entry: _Entry) -> None:
        # pytest leaves a nameless entry for the test during which it was stopped.
        if not entry.name and entry.status == "passed":
            return
        test, status = _identify(entry, self.suites[-1], self.title, self.previous)
        self.previous = test
        case = Case(status, self.plain(_reason(entry))[:200])
        # pytest repeats a failed test for its teardown's error, and jest repeats a file that did not load.
        if test in self.tests and (
            entry.message.startswith("failed on teardown") or status == self.tests[test].status == "unloadable"
        ):
            if self.tests[test].status in ("passed", "skipped"):
                self.tests[test] = case
            return
        unique = test
        while unique in self.tests:
            self.repeats[test] += 1
            unique = f"{test} #{self.repeats[test] + 1}"
        self.tests[unique] = case

    def plain(self, text: str) -> str:
        for root in self.roots:
            text = text.replace(root + "/", "").replace(root, ".")
        return _join(text.strip().replace("\n", " "))


def _identify(entry: _Entry, suite: _Suite, title: str, previous: str) -> tuple[str, Status]:
    """An entry's id and status. Each runner has its own way to write an entry that is not a test."""
    name, classname, failed = entry.name, entry.classname, entry.status == "failed"
    if suite.node and (classname in ("test", suite.path.replace("::", ".")) or entry.file):
        guessed = not entry.file and " " not in name and NODE_TEST_FILE.search(name)
        own_file = entry.rooted or guessed or f"/{entry.file}".endswith(f"/{name}")
        if own_file and not suite.path and SCRIPT.search(name):
            return entry.file or name, "unloadable" if failed else "skipped"
        return _join(entry.file, suite.path, name), entry.status
    if failed and classname == "Test suite failed to run":
        return name, "unloadable"
    go_main = name == "TestMain" and (not classname or "FAIL\t" in entry.text)
    if failed and (go_main or name in ("[build failed]", "[setup failed]")):
        return classname or suite.name, "unloadable"
    jest, mocha = title == "jest tests", title == "Mocha Tests"
    # vitest's entry for a file, and Surefire's for a class.
    if failed and not jest and classname and (name in ("", "initializationError") or name == classname == suite.name):
        return classname, "unloadable"
    # An outermost suite is often named after the runner, the time or its first test, so a class is preferred.
    generic = classname or mocha or suite.name == "pytest" or entry.message.startswith("collection ")
    suites = suite.inner if generic else suite.path
    file = entry.file if mocha or classname == name else ""
    test = _join(file, suites, "" if classname in (name, suite.name if suites else "") else classname, name)
    hook = MOCHA_HOOK.match(name) if mocha else title == "vitest tests" and previous.startswith(f"{test} > ")
    if failed and (hook or entry.message == "collection failure" or test == "pytest::internal"):
        return test, "unloadable"
    return test or "unnamed", entry.status


def _reason(entry: _Entry) -> str:
    lines = [line.strip() for line in entry.text.splitlines()]
    if entry.message == "collection failure":
        lines = [line[1:] for line in lines if line.startswith("E ")][-1:] or [entry.message]
    elif entry.message not in ("Failed", "true"):
        # Those two are all that gotestsum and Node ever say.
        lines = entry.message.splitlines() + lines
    headings = ("=== ", "--- ", "● Test suite failed to run")
    return next((line for line in lines if line.strip() and not line.startswith(headings)), "")


def _join(*parts: str) -> str:
    text = "::".join(filter(None, parts))
    if len(text) <= MAX_ID:
        return text
    return f"{text[: MAX_ID - 17]}…{hashlib.sha256(text.encode()).hexdigest()[:16]}"
