"""Decides which files a run sees, in terms that suit any back end."""

from dataclasses import dataclass, field
from pathlib import Path

from harnesses.protocol.job import SandboxSpec
from harnesses.sandbox.interface import Needs


@dataclass(frozen=True)
class FileAccess:
    """What a run finds at each path. The longest listed path that contains a file decides; with none, it is hidden.

    The paths have no links in them. /dev, /proc, and the private folder's `tmp` and caches are left to the back end.
    """

    readable: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    # These lie inside the paths of the other lists.
    hidden: list[Path] = field(default_factory=list)
    # The run's own writable folders that take the place of the operator's: the home, and an agent's own folders.
    own_folders: dict[Path, Path] = field(default_factory=dict)
    # The files and folders that are shown read-only in the place of others.
    stand_ins: dict[Path, Path] = field(default_factory=dict)
    # The links on the way to those paths, with their targets.
    links: dict[Path, Path] = field(default_factory=dict)


def own_home(spec: SandboxSpec) -> Path:
    """Returns the folder that takes the place of the home."""
    return Path(spec.private, "home")


def decide(spec: SandboxSpec, needs: Needs) -> FileAccess:
    """Returns what the run sees, and prepares the folders and stand-ins in its private folder."""
    own_home(spec).mkdir(mode=0o700, exist_ok=True)
    system = [Path(name).resolve() for name in ("/usr", "/bin", "/lib", "/lib64", "/etc") if Path(name).exists()]
    readable = [*system, *(Path(path).resolve() for path in (*spec.readable, *needs.named.programs))]
    writable = [Path(path).resolve() for path in spec.writable]
    (readable if spec.read_only else writable).append(needs.checkout.resolve())
    hidden = [Path(path).resolve() for path in spec.masked]
    return FileAccess(readable, writable, hidden, {needs.home.resolve(): own_home(spec)})
