"""What a sandbox shows at each path. The rule for the longest path wins; with none, the host's is shown read-only."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

ROOT = Path("/")
MAX_LINKS = 40


class Kind(Enum):
    """How a sandbox shows a path."""

    READ = auto()
    WRITE = auto()
    # Another file or folder stands in for it.
    REPLACED = auto()
    # An empty folder. `Mounts.reveal` can show the paths in it that a command names.
    EMPTY = auto()
    # Hidden. `Mounts.reveal` can show only a program that is run from it.
    MASKED = auto()
    # A symbolic link that is made again inside the sandbox.
    LINK = auto()
    # The run's own stand-in for the home folder. A masked place in it stays masked.
    HOME = auto()


@dataclass
class Mounts:
    """A sandbox's rules. Each maps a path to its kind, and to the path that stands in for it if one does."""

    rules: dict[Path, tuple[Kind, Path | None]] = field(default_factory=lambda: {ROOT: (Kind.READ, None)})

    def set(self, path: Path, kind: Kind, source: Path | None = None) -> None:
        self.rules[path] = kind, source

    def rule_for(self, path: Path) -> tuple[Path, Kind]:
        """Returns the path and kind of the rule that applies to `path`: its own, or its nearest ancestor's."""
        place = next(place for place in (path, *path.parents) if place in self.rules)
        return place, self.rules[place][0]

    def mask(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if os.access(path, os.F_OK) and (real := path.resolve()) != ROOT:
                self.set(real, Kind.MASKED)

    def grant(self, path: Path, kind: Kind) -> None:
        """Shows the path, even in a masked place."""
        if real := self._follow(path):
            self.set(real, kind)

    def reveal(self, path: Path, *, is_program: bool) -> None:
        """Shows a path that a command names, with the files that it is likely to need."""
        if real := self._follow(path):
            # A virtual environment's `python` is a link. Python needs the files both beside the link and beside its
            # target.
            for each in (self._follow(path.parent), real):
                if each and (each == real or path.is_symlink()):
                    self._reveal(each, is_program)

    def is_unwritable_by_runs(self, path: Path, run_folders: Iterable[Path]) -> bool:
        """Whether no run can have written the path: it is shown read-only, and lies in none of `run_folders`."""
        real = self._follow(path)
        if real is None or self.rule_for(real)[1] is not Kind.READ:
            return False
        return not any(each.is_relative_to(folder.resolve()) for each in (path, real) for folder in run_folders)

    def _reveal(self, path: Path, is_program: bool) -> None:
        place, kind = self.rule_for(path)
        if place == path or not (kind is Kind.EMPTY or (kind is Kind.MASKED and is_program)):
            return
        if not (path.is_dir() or path.is_file()):
            return
        # Show the widest of these that lies inside the hidden folder: the outermost node_modules, the folder above
        # `bin`, the path's folder, or the path alone.
        folder = path if path.is_dir() else path.parent
        packages = [parent for parent in folder.parents if parent.name == "node_modules"]
        installation = [folder.parent] if folder.name in ("bin", "sbin", "shims") else []
        widest = next(each for each in (*packages[-1:], *installation, folder, path) if place in each.parents)
        self.set(widest, Kind.READ)

    def _follow(self, path: Path) -> Path | None:
        """Resolves the path, and adds a rule for each link on the way.

        Returns None if the path does not exist, or leads through a folder that a run can write.
        """
        here, left, links = ROOT, list(path.parts[1:]), 0
        while left and links < MAX_LINKS:
            if self.rule_for(here)[1] is Kind.WRITE:
                return None
            part = left.pop(0)
            here = here.parent if part == ".." else here / part
            if os.path.islink(here):  # noqa: PTH114 (Path raises for a folder that it may not enter)
                target = here.readlink()
                self.rules.setdefault(here, (Kind.LINK, target))
                here, left, links = ROOT, [*(here.parent / target).parts[1:], *left], links + 1
        return here if not left and os.access(here, os.F_OK) else None

    def arguments(self) -> list[str]:
        """Returns the rules as bubblewrap's arguments. Also clears mount points in folders that a run could write."""
        first: list[str | Path] = ["--ro-bind", ROOT, ROOT, "--dev", "/dev", "--proc", "/proc"]
        last: list[str | Path] = []
        ancestors_of_shown = {
            parent for path, rule in self.rules.items() if rule[0] is not Kind.MASKED for parent in path.parents
        }
        applied = Mounts()
        for path, (kind, source) in sorted(self.rules.items())[1:]:
            place, above = applied.rule_for(path)
            is_shown = above in (Kind.READ, Kind.WRITE)
            is_hidden = not is_shown and above is not Kind.HOME
            if (kind is Kind.LINK and is_shown) or (
                kind is Kind.MASKED and is_hidden and path not in ancestors_of_shown
            ):
                continue
            if backing := applied.rules[place][1]:
                is_folder = kind is not Kind.LINK and (source or path).is_dir()
                prepare_mount_point(backing, path.relative_to(place), is_folder=is_folder)
            applied.set(path, kind, source)
            first += _mount(path, kind, source)
            if kind is Kind.MASKED and path.is_dir():
                last += ["--remount-ro", path]
        return [str(argument) for argument in first + last]


def _mount(path: Path, kind: Kind, source: Path | None) -> list[str | Path]:
    if source and kind is Kind.LINK:
        return ["--symlink", source, path]
    if source:
        return ["--bind" if source.is_dir() else "--ro-bind", source, path]
    if kind in (Kind.READ, Kind.WRITE):
        return ["--ro-bind-try" if kind is Kind.READ else "--bind", path, path]
    # A masked file is covered with /dev/null. The mount allows no devices, so opening the file fails.
    return ["--tmpfs", path] if path.is_dir() else ["--ro-bind", os.devnull, path]


def prepare_mount_point(folder: Path, mount_point: Path, *, is_folder: bool) -> None:
    """Removes any link or file on the way to a mount point, and a folder that stands where a file must go.

    Bubblewrap creates mount points before the sandbox is in force, so it must not follow a link that a run has left.
    """
    for depth, part in enumerate(mount_point.parts, 1):
        folder /= part
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            return
        folder.chmod(0o700)
        if depth == len(mount_point.parts) and not is_folder:
            shutil.rmtree(folder)
