"""What reading a report gives: a case for each test, or an error."""

from typing import Literal, NamedTuple

# `unloadable` is no test: it stands for a file, module or package whose tests could not be collected or built.
# `flaky` is a test that failed and then passed when the runner itself tried it again.
Status = Literal["passed", "failed", "skipped", "unloadable", "flaky"]


class Case(NamedTuple):
    status: Status
    # The first line of why it did not pass, in up to 200 characters.
    message: str = ""


class BadReport(Exception):
    """The message is a sentence that names the report and the cause."""
