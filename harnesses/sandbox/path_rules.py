"""The rules for what a run finds at each path, while they are being decided. The rule for the longest path wins."""

import os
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
    # A writable folder of the run's own takes its place.
    OWN = auto()
    # Another file or folder is shown read-only in its place.
    STAND_IN = auto()
    # Hidden, apart from the paths in it that are named or that belong to a toolchain.
    UNLISTED = auto()
    # Hidden, apart from a program that is run from it.
    MASKED = auto()


SHOWN = (Kind.READ, Kind.WRITE)


@dataclass
class PathRules:
    """Paths without links in them, each with its kind. Everything is unlisted at first."""

    # They are keyed by text, which is several times faster than a Path.
    kinds: dict[str, Kind] = field(default_factory=lambda: {"/": Kind.UNLISTED})
    # What takes the place of each path of the kinds OWN and STAND_IN.
    sources: dict[Path, Path] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)
    # The folders that some run can write. No link in them is followed, and no file in them is believed.
    untrusted: set[str] = field(default_factory=set)

    def set(self, path: Path, kind: Kind, source: Path | None = None) -> None:
        self.kinds[str(path)] = kind
        if source:
            self.sources[path] = source
        if kind is Kind.WRITE:
            self.untrusted.add(str(path))

    def has_rule(self, path: Path) -> bool:
        return str(path) in self.kinds

    def rule_for(self, path: Path | str) -> tuple[str, Kind]:
        """Returns the path and kind of the rule that applies to `path`: its own, or its nearest ancestor's."""
        place = str(path)
        while place not in self.kinds:
            place = place.rpartition("/")[0] or "/"
        return place, self.kinds[place]

    def is_shown(self, path: Path | str) -> bool:
        return self.rule_for(path)[1] in SHOWN

    def hide(self, paths: Iterable[Path | str], kind: Kind = Kind.MASKED) -> None:
        for path in paths:
            if os.access(path, os.F_OK) and (real := os.path.realpath(path)) != "/":
                self.kinds[real] = kind

    def grant(self, path: Path, kind: Kind = Kind.READ) -> None:
        """Shows the path, even in a masked place."""
        if real := self.follow(path):
            self.set(real, kind)

    def reveal(self, real: Path, *, is_program: bool = False) -> bool:
        """Shows a resolved path read-only, unless it is masked. Returns whether it was hidden and is now shown."""
        place, kind = self.rule_for(real)
        may_show = kind is Kind.UNLISTED or (kind is Kind.MASKED and is_program and place != str(real))
        if may_show and (real.is_dir() or real.is_file()):
            self.set(real, Kind.READ)
            return True
        return False

    def follow(self, path: Path | str) -> Path | None:
        """Resolves the path, and keeps each link on the way.

        Returns None if the path does not exist, or leads through a folder that a run can write.
        """
        here, left, links = "", str(path).split("/"), {}
        for _ in range(MAX_LINKS):
            while left:
                if (part := left.pop(0)) in ("", "."):
                    continue
                if here in self.untrusted:
                    return None
                parent, here = here, here.rpartition("/")[0] if part == ".." else f"{here}/{part}"
                if os.path.islink(here):  # noqa: PTH114 (Path raises for a folder that it may not enter)
                    links[here] = target = os.readlink(here)  # noqa: PTH115
                    here, left = "" if target.startswith("/") else parent, [*target.split("/"), *left]
                    break
            else:
                if not os.access(here or "/", os.F_OK):
                    return None
                self.links.update({Path(link): Path(target) for link, target in links.items()})
                return Path(here or "/")
        return None
