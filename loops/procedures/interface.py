"""What a procedure looks like to the controller. All of its state is in the files, so any step can be done again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from loops.errors import Refused

MAX_INSTRUCTIONS = 24_000


class CouldNotRun(Refused):
    """The procedure's program is missing or broken, which is no fault of the agent's."""


@dataclass(frozen=True)
class Place:
    """A checkout whose files an agent wrote."""

    folder: Path
    # Runs a shell script there, in the loop's sandbox, with a TMPDIR of its own. Returns the exit code, which is None
    # after a timeout, and stdout with stderr. A long output loses its middle, and paths are relative to the folder.
    run: Callable[[str], tuple[int | None, str]]
    # A file as it was before the goal's work, or None.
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
    """The same files give the same one, and a step forward gives another."""

    # The name of the piece of work, such as an OpenSpec change.
    name: str
    # The agent's stages, in order. The controller adds the checks and the conclusion after them.
    stages: list[Stage]
    # What the next agent is to do, with the problems, in at most MAX_INSTRUCTIONS characters of Markdown.
    instructions: str
    tasks: list[Task] = field(default_factory=list)
    # What is wrong with the files so far, a sentence each.
    problems: list[str] = field(default_factory=list)
    # There is code for the loop's checks to judge; and nothing but they stands before `conclude`.
    wants_checks: bool = False
    is_ready: bool = False


class Procedure(Protocol):
    """Each method may raise CouldNotRun."""

    # The folder whose files it judges by itself, so that they are no protected paths; and the name of its last stage.
    folder: str
    conclusion: str

    def readiness(self, place: Place) -> str:
        """For preflight, at the base: a sentence on the program that was found. It changes no file."""

    def begin(self, place: Place, name: str) -> None:
        """Makes whatever of the work's frame is missing. With all of it there, it starts no program."""

    def assess(self, place: Place, name: str, changed: Sequence[str]) -> Progress:
        """After `begin`. `changed` has every path that the goal's work adds, edits or removes. It changes no file."""

    def conclude(self, place: Place, name: str) -> None:
        """After `begin`, in a throwaway checkout of work that is ready. What it leaves is verified and published."""
