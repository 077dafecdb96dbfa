"""The parts of a report as they were written, and the status that each entry states."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from loops.checks.junit.cases import Status

# Values of a `status` or `result` attribute, in lower case and with letters only. CTest and GoogleTest, among others,
# may give no other sign that a test did not run.
NOT_RUN = re.compile(
    r"disabled|not(run|executed|started)|skip(ped)?|suppressed|ignored|filtered|excluded|deselected|pending|todo"
    r"|untested|undefined|blocked|inconclusive|incomplete|cancell?ed|xfail(ed)?"
)
FAILED = re.compile(r"fail(ed|ure)?|error(ed)?|broken|crash(ed)?|timed?out|aborted|interrupted")

STATUS_OF_CHILD: dict[str, Status] = {
    **dict.fromkeys(("failure", "error", "rerunFailure", "rerunError"), "failed"),
    **dict.fromkeys(("skipped", "disabled", "ignored", "pending"), "skipped"),
    **dict.fromkeys(("flakyFailure", "flakyError"), "flaky"),
}
# If an entry states several statuses, the one that comes last in this list wins.
PRECEDENCE = ("passed", "flaky", "skipped", "failed")


class Runner(Enum):
    """The program that wrote a suite, where the report shows it."""

    UNKNOWN = auto()
    PYTEST = auto()
    GO = auto()
    NODE = auto()
    JEST = auto()
    VITEST = auto()
    MOCHA = auto()


@dataclass
class Suite:
    """A `testsuite` element, or the root."""

    runner: Runner
    name: str = ""
    # The joined names of the suites down to this one. `path` includes the outermost suite, and `inner` does not.
    path: str = ""
    inner: str = ""
    # The number of tests that the suite says it has, and the number of entries read in it.
    declared: str = ""
    listed: int = 0


@dataclass
class ReportEntry:
    """A `testcase` element."""

    name: str = ""
    classname: str = ""
    file: str = ""
    line: str = ""
    # The name before paths and control characters were taken out of it.
    raw_name: str = ""
    status: Status = "passed"
    # The message of the child element that set the status, and the start of its text.
    message: str = ""
    text: str = ""
    is_todo: bool = False
    # True if the name was a path in the checkout.
    is_rooted: bool = False

    def read_attributes(self, attributes: dict[str, str]) -> None:
        """Sets the status from the element's own attributes."""
        words = [re.sub("[^a-z]", "", attributes.get(key, "").lower()) for key in ("status", "result")]
        flags = [attributes.get(key, "").lower() for key in ("disabled", "skipped", "ignored")]
        if any(map(FAILED.fullmatch, words)):
            self.status = "failed"
        elif any(map(NOT_RUN.fullmatch, words)) or "true" in flags or attributes.get("executed", "").lower() == "false":
            self.status = "skipped"
        elif "flaky" in words:
            self.status = "flaky"

    def read_child(self, tag: str, attributes: dict[str, str]) -> bool:
        """Updates the status from a child element. Returns True if that child's text explains the status."""
        status = STATUS_OF_CHILD.get(tag)
        if status is None or self.is_todo:
            return False
        # Node writes a failure beside a todo that throws, and still exits 0.
        self.is_todo = tag == "skipped" and attributes.get("type") == "todo"
        is_first_reason = status == self.status and not (self.message or self.text)
        if self.is_todo or is_first_reason or PRECEDENCE.index(status) > PRECEDENCE.index(self.status):
            self.status = status
            self.message = attributes.get("message", "")[:4096]
            self.text = ""
            return True
        return False
