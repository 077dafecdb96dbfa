"""What the runner needs from each kind of harness."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeGuard

from harnesses.pricing.estimates import COUNTS, Charge
from harnesses.protocol.job import Capabilities, Cause, Job, Login, McpServer, Result, Status, Usage
from harnesses.protocol.journal import MAX_EVENT
from harnesses.protocol.tool_calls import Call
from harnesses.text.output import Line

# A figure past these is a mistake, not a measurement.
MAX_TOKENS = 10**12
MAX_DOLLARS = 10**6
MAX_MESSAGE = 64 * 1024
MAX_INSTRUCTIONS = 32 * 1024
MAX_WAIT = 31 * 24 * 3600
# For a protocol in which one line can hold a whole file or an image.
LONG_LINE = 8 * 1024 * 1024

# A prompt that begins with a slash would be run as a command.
PREAMBLE = "Your task:\n\n"
CONVERSATION_GONE = "The conversation to resume is gone, so the agent starts a new one."
NOT_LOGGED_IN = Result(Status.FAILED, Cause.CREDENTIALS_REFUSED, "It is not logged in.")

# A kind and its data. The journal redacts and cuts them, so an adapter never shortens text itself.
Event = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Launch:
    command: list[str]
    # None for a pipe, which gets what the adapter sends.
    stdin: str | None
    # Defaults, which the harness's own variables override.
    env: dict[str, str] = field(default_factory=dict)
    # These override the harness's.
    forced_env: dict[str, str] = field(default_factory=dict)
    # By name in the adapter's `folder`: the text of a file, or where a link leads. They go with the run.
    files: dict[str, str | Path] = field(default_factory=dict, repr=False)


class Ask(NamedTuple):
    """The agent waits for leave to make a call. `answer` takes the reason against it, or "" to allow it."""

    call: Call
    answer: Callable[[str], None]


class Adapter(ABC):
    """Speaks one harness's protocol for one execution. It starts no process and keeps no clock."""

    capabilities: ClassVar[Capabilities]
    default_command: ClassVar[list[str]] = []
    # Variables that sign the program in, and whether a trial tells quickly if it is signed in without them.
    credentials: ClassVar[tuple[str, ...]] = ()
    has_quick_trial: ClassVar[bool] = False
    # Whether no setting of the program's can let a call past the gate.
    always_asks: ClassVar[bool] = False
    # Bytes of one line that are kept for `parse`.
    max_line: ClassVar[int] = MAX_EVENT

    def __init__(self, job: Job) -> None:
        self.job = job
        # Where the runner puts a launch's files. The program can read them there.
        self.folder = Path()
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
        # Set once the outcome is known. The program's stdin is closed, and it has a moment to exit.
        self.ending: Result | None = None
        # The runner takes these away too.
        self.asks: list[Ask] = []
        self.outbox = bytearray()
        self.has_said_all = False
        self.last_stderr = ""
        self._dollars: float | None = None
        self._some_unpriced = False

    @classmethod
    def capabilities_of(cls, command: list[str]) -> Capabilities:
        return cls.capabilities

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

    def poll(self) -> list[Event]:
        """Events that have come about without a line of output."""
        return []

    def close(self) -> list[Event]:
        """The last events, once the program is gone."""
        return []

    def wind_up(self) -> float:
        """Asks the agent to stop, and returns the seconds that this needs before any signal is sent."""
        return 0

    @property
    def is_outstanding(self) -> bool:
        """Whether work may be going on elsewhere, which ending the program would not end."""
        return False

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

    def send(self, **message: Any) -> None:
        self.outbox += json.dumps(message).encode() + b"\n"

    def end(self, result: Result) -> None:
        self.ending, self.has_said_all, self.closing = self.ending or result, True, True

    def chatter(self, line: Line) -> list[Event]:
        """For a line that is no part of the protocol."""
        if line.stream == "stderr" and line.text.strip():
            self.last_stderr = line.text
        return [output(line)]

    def count(
        self, tokens: Mapping[str, Any], model: str, dollars: float | None = None, *, whole: bool = False
    ) -> None:
        """Adds one request's usage or, with `whole`, that of many."""
        counts: dict[str, Any] = {name: int(tokens[name]) if is_count(tokens.get(name)) else 0 for name in COUNTS}
        if not dollars and any(counts.values()):
            self._some_unpriced = True
            self.charges.append(Charge(Usage(**counts, model=model), one_request=not whole))
        if dollars is not None:
            self._dollars = (self._dollars or 0) + dollars
        before = self.usage or Usage()
        reported = round((self._dollars or 0) * 1_000_000)
        is_known = self._dollars is not None and not self._some_unpriced
        self.usage = Usage(
            **{name: getattr(before, name) + counts[name] for name in COUNTS},
            cost=reported if is_known else None,
            reported_part=0 if is_known else reported,
            model=model or before.model,
        )


def instructions(job: Job) -> str:
    """AGENTS.md, for a program that was told to ignore the repository. The agent may have made it a link."""
    try:
        path = Path(job.checkout, "AGENTS.md").resolve()
        if not (path.is_relative_to(Path(job.checkout).resolve()) and path.is_file()):
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return f"The repository's AGENTS.md:\n\n{file.read(MAX_INSTRUCTIONS)}\n\n"
    except (OSError, RuntimeError):
        return ""


def mcp_config(job: Job) -> str:
    """The servers in the usual `mcpServers` form."""
    return json.dumps({"mcpServers": {server.name: mcp_entry(server) for server in job.context.mcp_servers}})


def mcp_entry(server: McpServer) -> dict[str, Any]:
    return {"command": server.command[0], "args": server.command[1:], "env": server.env}


def mcp_failure(name: object, said: object = None) -> Event:
    return "notice", {"text": f"The MCP server `{name}` did not start{f': {said}' if said else '.'}"}


def cause_of(status: object) -> Cause:
    """What an HTTP status from a model's server means."""
    if status in (401, 402, 403):
        return Cause.CREDENTIALS_REFUSED
    if status == 429:
        return Cause.RATE_LIMITED
    return Cause.UNAVAILABLE if isinstance(status, int) and 500 <= status < 600 else Cause.NONE


def tool_result(call_id: object, text: str, is_error: bool) -> Event:
    return "tool_result", {"id": str(call_id), "text": text, "is_error": is_error}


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
