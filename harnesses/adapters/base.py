"""What the runner needs from each kind of harness."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeGuard

from harnesses.estimates import Charge
from harnesses.jobs import Capabilities, Cause, Job, Login, Result, Status, Usage
from harnesses.journal import MAX_EVENT
from harnesses.output import Line

# A figure past these is a mistake, not a measurement.
MAX_TOKENS = 10**12
MAX_DOLLARS = 10**6
MAX_WAIT = 31 * 24 * 3600

# A kind and its data. The journal redacts and cuts them, so an adapter never shortens text itself.
Event = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Launch:
    command: list[str]
    stdin: str
    # Defaults, which the harness's own variables override.
    env: dict[str, str] = field(default_factory=dict)


class Adapter(ABC):
    """Speaks one harness's protocol for one execution. It starts no process and keeps no clock."""

    capabilities: ClassVar[Capabilities]
    default_command: ClassVar[list[str]] = []
    # Variables that sign the program in, and arguments with which it says whether it is signed in without them.
    credentials: ClassVar[tuple[str, ...]] = ()
    login_query: ClassVar[tuple[str, ...]] = ()
    # Bytes of one line that are kept for `parse`.
    max_line: ClassVar[int] = MAX_EVENT

    def __init__(self, job: Job) -> None:
        self.job = job
        # The runner reads these after every line. They are replaced, never changed in place.
        self.usage: Usage | None = None
        self.session: dict[str, Any] | None = None
        # The runner takes these away after every line, and prices them.
        self.charges: list[Charge] = []
        # A model whose rates will be needed, so that they can be fetched ahead.
        self.expected_model = ""
        # Whether the agent has said that it will spend no more. None if its harness has no way to say so.
        self.closing: bool | None = None
        # Set to have the runner end the agent now, with this result.
        self.hopeless: Result | None = None

    @staticmethod
    def is_logged_in(answer: str) -> bool | None:
        """Reads the output of `login_query`. None if it does not tell."""
        return None

    @abstractmethod
    def launch(self) -> Launch: ...

    def login(self, env: Mapping[str, str]) -> Login:
        """The agent's own files, made ready for a sandbox."""
        return Login()

    def opening(self) -> list[Event]:
        """Events to record once the program is running."""
        return []

    @abstractmethod
    def parse(self, line: Line) -> list[Event]: ...

    @property
    @abstractmethod
    def message(self) -> str:
        """The agent's closing message, if it were to end now."""

    @abstractmethod
    def conclude(self, exit_code: int) -> Result:
        """The status, cause and detail of an agent that ended by itself."""

    def start_over(self) -> str:
        """After a failure: prepares a second launch and says why, or returns "" if there is to be none."""
        return ""


def output(line: Line) -> Event:
    return "output", {"stream": line.stream, "text": line.text, **({"truncated": True} if line.cut else {})}


def json_object(line: Line) -> dict[str, Any]:
    """The object on a whole line of stdout. Empty for any other line."""
    if line.stream != "stdout" or line.cut or not line.text.lstrip().startswith("{"):
        return {}
    try:
        return dict(json.loads(line.text))
    except (ValueError, RecursionError):
        return {}


def is_amount(value: object, limit: float) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= limit


def is_count(value: object) -> bool:
    return is_amount(value, MAX_TOKENS) and value == int(value)


def bad_exit(exit_code: int, said: str = "") -> Result:
    how = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    return Result(Status.FAILED, Cause.EXIT, f"The agent {how}: {said}" if said else f"The agent {how}.")
