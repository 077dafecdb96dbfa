"""The results of reading a report: a Case for each test."""

from typing import Literal, NamedTuple

# `unloadable` is not a test: it stands for a file, module or package whose tests could not be collected or built.
# `flaky` is a test that failed and then passed when the runner itself tried it again.
Status = Literal["passed", "failed", "skipped", "unloadable", "flaky"]


class Case(NamedTuple):
    """The result of one test."""

    status: Status
    # The first line of why it did not pass, in up to 200 characters.
    message: str = ""
