"""Reads Cobertura's and JaCoCo's XML as a stream, without building a tree."""

import posixpath
from collections.abc import Iterable

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from loops.checks.coverage.reports import MAX_NAME, Budget, Record, Report
from loops.checks.report_files import BadReport

MAX_DEPTH = 64
MAX_SOURCES = 50


def read_xml(pieces: Iterable[str], report: Report, budget: Budget) -> None:
    """Adds the files and lines of an XML report to `report`. Raises BadReport."""
    parser = _Parser(target=_Target(report, budget), forbid_dtd=True)
    try:
        for piece in pieces:
            parser.feed(piece)
        parser.close()
        budget.spend("paths", len(report.records) * len(report.sources))
    except DefusedXmlException:
        raise BadReport(
            f"The coverage report {report.path} has a DTD or entities of its own, which are refused."
        ) from None
    except ParseError as error:
        raise BadReport(f"The coverage report {report.path} is not valid XML: {error!s:.200}.") from None


class _Parser(DefusedXMLParser):
    """Lets a report name a DTD, as both formats do. The DTD is never fetched."""

    def defused_start_doctype_decl(
        self, name: str, sysid: str | None, pubid: str | None, has_internal_subset: bool
    ) -> None:
        if has_internal_subset:
            super().defused_start_doctype_decl(name, sysid, pubid, has_internal_subset)


class _Target:
    """Takes the calls of the XML parser."""

    def __init__(self, report: Report, budget: Budget) -> None:
        self._report, self._budget = report, budget
        self._tags: list[str] = []
        self._package = self._source = ""
        self._record: Record | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self._budget.spend("elements")
        self._tags.append(tag)
        if len(self._tags) > MAX_DEPTH:
            raise self._refusal(f"has more than {MAX_DEPTH} levels")
        if self._tags[0] not in ("coverage", "report"):
            raise self._refusal(f"is neither Cobertura nor JaCoCo: it starts with <{tag:.50}>")
        if self._tags == ["coverage", "project"]:
            raise self._refusal("is in Clover's format. Make the check write LCOV or Cobertura")
        if tag == "package":
            self._package = attributes.get("name", "")
        elif tag == "class" and "filename" in attributes:
            self._record = self._budget.record_for(self._report, attributes["filename"])
        elif tag == "sourcefile":
            name = posixpath.join(self._package, attributes.get("name", ""))
            is_repeated = name in self._report.records
            self._record = self._budget.record_for(self._report, name)
            self._record.is_repeated = is_repeated
        elif tag == "line" and self._record is not None and "method" not in self._tags:
            # A method's lines are listed again under its class, and some tools give a method's count there instead.
            self._add_line(self._record, attributes)

    def data(self, text: str) -> None:
        if self._tags[-1:] == ["source"]:
            self._source = (self._source + text)[: MAX_NAME + 1]

    def end(self, _tag: str) -> None:
        tag = self._tags.pop()
        if tag in ("class", "sourcefile"):
            self._record = None
        elif tag == "source":
            self._report.sources.append(self._source.strip())
            if len(self._report.sources) > MAX_SOURCES or len(self._source) > MAX_NAME:
                raise self._refusal(f"has more than {MAX_SOURCES} source folders, or one whose name is too long")
            self._source = ""

    def _add_line(self, record: Record, attributes: dict[str, str]) -> None:
        number, count = ("number", "hits") if self._tags[0] == "coverage" else ("nr", "ci")
        self._budget.spend("lines")
        try:
            record.add(int(attributes[number]), float(attributes[count]) > 0)
        except (KeyError, ValueError):
            raise self._refusal(f"has a <line> without numbers in `{number}` and `{count}`") from None

    def _refusal(self, cause: str) -> BadReport:
        return BadReport(f"The coverage report {self._report.path} {cause}.")
