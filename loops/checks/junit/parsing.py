"""Reads reports as a stream of XML, within limits that hold for all of a check's reports together."""

import os
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError, iterparse

from loops.checks.junit import runners
from loops.checks.junit.cases import Case
from loops.checks.junit.entries import ReportEntry, Runner, Suite
from loops.checks.junit.retries import Result
from loops.checks.junit.text import decode, join_id, strip_codes
from loops.checks.report_files import BadReport

MAX_BYTES = 64 * 2**20
MAX_TESTS = 200_000
MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 64
# How many characters of a failure's text are searched for its cause.
MAX_TEXT = 8192

SUITES = ("testsuites", "testsuite")


def is_other_xml(start: bytes) -> bool:
    """Whether a file that starts with these bytes is XML whose root is not that of a JUnit report."""
    with suppress(ParseError, ValueError, LookupError):
        for _, root in iterparse(BytesIO(start), ["start"]):
            return root.tag not in SUITES
    return False


class Parser:
    """Collects a result for each entry. It builds no tree, so memory grows with the tests and not with their output.

    The XML parser calls `start`, `data` and `end`.
    """

    def __init__(self, checkout: Path) -> None:
        self.results: list[Result] = []
        # The path of the report that was opened last.
        self.path = ""
        self._roots = sorted({str(checkout.absolute()), str(checkout.resolve())}, key=len, reverse=True)
        self._size = self._elements = 0
        self._tags: list[str] = []
        self._suites: list[Suite] = []
        self._entry: ReportEntry | None = None
        self._entry_depth = 0
        self._wants_text = False

    def parse(self, file: BinaryIO, path: str) -> None:
        """Adds one report's entries to `results`. Raises BadReport."""
        self.path = path
        size = os.fstat(file.fileno()).st_size
        self._size += size
        self._check_limit(self._size, MAX_BYTES, "bytes")
        if not size:
            raise BadReport(f"The JUnit report {path} is empty.")
        parser = DefusedXMLParser(target=self, forbid_dtd=True)
        try:
            for piece in decode(file, size):
                parser.feed(piece)
            parser.close()
        except DefusedXmlException:
            raise BadReport(f"The JUnit report {path} has a DTD or entities, which are refused.") from None
        except (ParseError, ValueError, LookupError) as error:
            raise BadReport(f"The JUnit report {path} is not valid XML: {error!s:.200}.") from None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        self._check_limit(self._elements, MAX_ELEMENTS, "elements")
        self._check_limit(len(self._tags) + 1, MAX_DEPTH, "levels")
        if not self._tags:
            if tag not in SUITES:
                raise BadReport(f"The file {self.path} is not a JUnit report: it starts with <{tag:.50}>.")
            self._suites = [Suite(runners.runner_of_root(tag, attributes))]
        if tag == "testsuite":
            self._start_suite(attributes)
        elif self._entry:
            if self._tags[-1] == "testcase":
                self._wants_text = self._entry.read_child(tag, attributes)
        elif tag == "testcase" and self._tags[-1] in SUITES:
            self._start_entry(attributes)
        elif tag in ("error", "failure") and self._tags[-1] == "testsuite":
            # The suite itself failed, outside any test. That is read as an entry with no name.
            self._wants_text = self._start_entry({}).read_child(tag, attributes)
        elif tag == "property" and attributes.get("name") == "go.version":
            self._suites[-1].runner = Runner.GO
        self._tags.append(tag)

    def data(self, text: str) -> None:
        if self._wants_text and self._entry and len(self._entry.text) < MAX_TEXT:
            self._entry.text += text[:MAX_TEXT]

    def end(self, tag: str) -> None:
        self._tags.pop()
        self._wants_text = False
        if tag == "testsuite":
            self._suites.pop()
        elif self._entry and len(self._tags) == self._entry_depth:
            self._keep(self._entry)
            self._entry = None

    def _check_limit(self, count: int, most: int, what: str) -> None:
        if count > most:
            raise BadReport(f"The JUnit report {self.path} goes past the limit of {most:,} {what}.")

    def _start_suite(self, attributes: dict[str, str]) -> None:
        name = self._clean(attributes.get("name", ""))
        outer = self._suites[-1]
        inner = join_id(outer.inner, name) if len(self._suites) > 1 else ""
        runner = runners.runner_of_suite(outer.runner, attributes)
        self._suites.append(Suite(runner, name, join_id(outer.path, name), inner, attributes.get("tests", "")))

    def _start_entry(self, attributes: dict[str, str]) -> ReportEntry:
        self._check_limit(len(self.results) + 1, MAX_TESTS, "tests")
        name, classname, file, line = (attributes.get(key, "") for key in ("name", "classname", "file", "line"))
        is_rooted = name.startswith(tuple(self._roots))
        entry = ReportEntry(
            self._clean(name), self._clean(classname), self._clean(file), line, name, is_rooted=is_rooted
        )
        entry.read_attributes(attributes)
        self._entry = entry
        self._entry_depth = len(self._tags)
        return entry

    def _keep(self, entry: ReportEntry) -> None:
        # pytest leaves a nameless entry for the test during which it was stopped.
        if not entry.raw_name.strip() and entry.status == "passed":
            return
        suite = self._suites[-1]
        suite.listed += 1
        test, status = runners.identify(entry, suite, self.results[-1].id if self.results else "")
        case = Case(status, self._clean(runners.reason(entry))[:200])
        entry.text = ""
        self.results.append(Result(test, case, entry, suite, self.path))

    def _clean(self, text: str) -> str:
        """Returns the text on one line, without terminal codes or the checkout's path."""
        for root in self._roots:
            text = text.replace(root + "/", "").replace(root, ".")
        return join_id(strip_codes(text).strip().replace("\n", " "))
