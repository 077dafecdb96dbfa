"""The interface between the controller and a procedure.

All of a procedure's state is in the checkout's files, so any step can be repeated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from loops.errors import Refused

# In characters.
MAX_INSTRUCTIONS = 24_000


class CouldNotRun(Refused):
    """The procedure's program is missing or broken, which is no fault of the agent's."""


@dataclass(frozen=True)
class AgentCheckout:
    """A checkout whose files an agent wrote."""

    folder: Path
    # Runs a shell script there, in the loop's sandbox, with a TMPDIR of its own. Returns the exit code, which is None
    # after a timeout, and stdout with stderr. A long output loses its middle, and paths are relative to the folder.
    run: Callable[[str], tuple[int | None, str]]
    # Returns a file's content from before the goal's work, or None if there was no such file.
    before: Callable[[str], bytes | None]


@dataclass(frozen=True)
class Stage:
    name: str
    state: Literal["done", "current", "waiting"]


@dataclass(frozen=True)
class Task:
    text: str
    is_done: bool


@dataclass(frozen=True)
class Progress:
    """How far the work has come. The same files give an equal value, and it changes when a stage or task advances."""

    # The name of the piece of work, such as an OpenSpec change.
    name: str
    # The agent's stages, in order. The controller adds the checks and the conclusion after them.
    stages: list[Stage]
    # What the next agent is to do, with the problems, in at most MAX_INSTRUCTIONS characters of Markdown.
    instructions: str
    tasks: list[Task] = field(default_factory=list)
    # What is wrong with the files so far, a sentence each.
    problems: list[str] = field(default_factory=list)
    # True if there is code for the loop's checks to judge.
    wants_checks: bool = False
    # True if only the checks remain before `conclude`.
    is_ready: bool = False


class Procedure(Protocol):
    """The methods that a procedure implements. Each may raise CouldNotRun."""

    # The folder whose files the procedure judges itself, so that they do not count as protected paths.
    folder: str
    # The name of its last stage.
    conclusion: str

    def readiness(self, checkout: AgentCheckout) -> str:
        """Checks at the base, for preflight, that the procedure can run, and describes the program that it found.

        It changes no file.
        """

    def begin(self, checkout: AgentCheckout, name: str) -> None:
        """Creates any missing files that the work starts from. If all are there, it starts no program."""

    def assess(self, checkout: AgentCheckout, name: str, changed: Sequence[str]) -> Progress:
        """Returns the work's progress, and changes no file. Call it after `begin`.

        `changed` has every path that the goal's work adds, edits or removes.
        """

    def conclude(self, checkout: AgentCheckout, name: str) -> None:
        """Carries out the last stage, in a throwaway checkout of work that is ready. Call it after `begin`.

        The files that it leaves are verified and published.
        """
