"""What `init` finds out about one project: how to set up a fresh clone, and which commands test it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Where setup installs the programs that the machine lacks. Each checkout has a cache folder of its own.
TOOLS = "$XDG_CACHE_HOME/tools"
REPORT_HINT = "make it write a JUnit report and name that in `junit`"


@dataclass(frozen=True)
class ProposedCheck:
    """One check. Its command and the paths of its reports start at the project's folder."""

    name: str
    run: str
    junit: str = ""
    coverage: str = ""
    # What the operator can do to get a JUnit report, where the check runs tests and writes none.
    junit_hint: str = ""


@dataclass(frozen=True)
class Recipe:
    """A project's checks, its setup commands, which run in the repository's root, and advice for the operator."""

    checks: tuple[ProposedCheck, ...]
    setup: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Project:
    """A folder that may hold a project, and the root of its repository."""

    root: Path
    folder: Path

    @property
    def place(self) -> str:
        """The folder's path from the root, or "" for the root itself."""
        return "/".join(self.folder.relative_to(self.root).parts)

    def has(self, *names: str) -> bool:
        return any((self.folder / name).is_file() for name in names)

    def upwards(self) -> Iterator["Project"]:
        """Yields this folder, and then each folder above it in the repository."""
        for folder in (self.folder, *self.folder.parents):
            if folder.is_relative_to(self.root):
                yield Project(self.root, folder)

    @property
    def cd(self) -> str:
        """The command that goes from the root to the folder."""
        return f"cd {shlex.quote(('./' if self.place.startswith('-') else '') + self.place)}"

    def inside(self, *commands: str) -> tuple[str, ...]:
        """Returns setup commands that run these commands in the folder."""
        return tuple(f"({self.cd} && {command})" for command in commands) if self.place else commands
