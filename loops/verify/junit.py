"""Reads the JUnit reports that a check wrote.

This runs outside the sandbox on a folder that untrusted code wrote, so each name is opened relative to its folder's
descriptor and no link is followed.
"""

import stat
from pathlib import Path
from typing import Literal, NamedTuple

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, parse

# `unloadable` is no test: it stands for a file, module or package whose tests could not be collected or built.
Status = Literal["passed", "failed", "skipped", "unloadable"]


class Case(NamedTuple):
    status: Status
    # The first line of why it did not pass, in up to 200 characters.
    message: str = ""


class BadReport(Exception):
    """The message is a sentence that names the report and the cause."""


def clear(checkout: Path, pattern: str) -> None:
    """Deletes the reports that are already there. Raises BadReport."""
    for path in _matches(checkout, pattern):
        path.unlink()


def read(checkout: Path, pattern: str) -> dict[str, Case]:
    """Every test in the matching reports, by an id that is the same in any checkout. Raises BadReport."""
    paths = _matches(checkout, pattern)
    if not paths:
        raise BadReport(f"The check wrote no JUnit report at {pattern}.")
    tests: dict[str, Case] = {}
    for path in paths:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise BadReport(f"The JUnit report {pattern} is not a regular file.")
        try:
            root = parse(path).getroot()
        except (ParseError, DefusedXmlException) as error:
            raise BadReport(f"The JUnit report {pattern} is not valid XML: {error}.") from None
        if root is None or root.tag not in ("testsuite", "testsuites"):
            raise BadReport(f"{pattern} is not a JUnit report.")
        for case in root.iter("testcase"):
            name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
            tests[name] = Case("passed")
            for child in case:
                message = child.get("message", "").partition("\n")[0][:200]
                if child.tag in ("failure", "error"):
                    tests[name] = Case("unloadable" if message == "collection failure" else "failed", message)
                elif child.tag == "skipped":
                    tests[name] = Case("skipped", message)
    return tests


def _matches(checkout: Path, pattern: str) -> list[Path]:
    root = checkout.resolve()
    return sorted(path for path in root.glob(pattern) if path.parent.resolve() == path.parent)
