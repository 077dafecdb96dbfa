"""For a back end that cannot mount one folder over another: the run uses its own folders at their real paths.

Its variables lead it there, and links in them lead to whatever is shown inside the folders that they replace.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from harnesses.protocol import run_folder
from harnesses.sandbox.file_access import FileAccess
from harnesses.sandbox.own_files import OwnFile

# The links that were made for the last run.
RECORD = "links.json"


def moved(files: FileAccess, path: Path) -> Path:
    """Returns the path at which the run finds what a back end with mounts would show at `path`."""
    replaced = files.own_folders | files.stand_ins
    place = _nearest(path, {*replaced, *files.readable, *files.writable})
    return replaced[place] / path.relative_to(place) if place in replaced else path


def variables(files: FileAccess, env: Mapping[str, str]) -> dict[str, str]:
    """Returns `env` with the new path in each variable that names a replaced place, such as HOME or CODEX_HOME."""
    changed = {}
    for name, value in env.items():
        if value.startswith("/") and not {":", "\0"} & {*value}:
            real = Path(os.path.realpath(value))
            if (new := moved(files, real)) != real:
                changed[name] = str(new)
    return {**env, **changed}


def make_links(files: FileAccess, private: Path) -> list[Path]:
    """Puts the links in the run's own folders, and returns them. Removes those that only an earlier run needed."""
    targets = {path: moved(files, path) for path in (*files.readable, *files.writable)}
    targets |= {link: moved(files, Path(os.path.realpath(link))) for link in files.links}
    wanted = dict(_in_own_folders(files, targets | files.own_folders | files.stand_ins))
    for folder, name in run_folder.read(private / RECORD) or []:
        if (own := OwnFile(Path(folder), Path(name))) not in wanted and _target_of(own):
            own.write(None)
    # What an earlier run left in a hidden place must not lie beside what is shown there.
    for own, _ in _in_own_folders(files, {path: path for path in files.hidden}):
        own.write(None)
    run_folder.write(private / RECORD, [(str(own.folder), str(own.name)) for own in wanted])
    for own, target in wanted.items():
        if _target_of(own) != str(target):
            own.write(None)
            with own.parent(create=True) as parent:
                os.symlink(target, own.name.name, dir_fd=parent)
    return [own.folder.resolve() / own.name for own in wanted]


def _in_own_folders(files: FileAccess, targets: Mapping[Path, Path]) -> Iterator[tuple[OwnFile, Path]]:
    """Yields the entry and the target of each path that lies in a replaced folder, and in nothing that is shown."""
    places = {*files.own_folders, *files.stand_ins, *files.readable, *files.writable}
    for path, target in targets.items():
        if (place := _nearest(path.parent, places)) in files.own_folders:
            yield OwnFile(files.own_folders[place], path.relative_to(place)), target


def _nearest(path: Path, places: set[Path]) -> Path:
    return next((place for place in (path, *path.parents) if place in places), Path("/"))


def _target_of(own: OwnFile) -> str:
    """Returns the target of a link, or "" for anything else."""
    try:
        with own.parent() as parent:
            return os.readlink(own.name.name, dir_fd=parent)
    except OSError:
        return ""
