"""Finds the files behind rails that run a script: the scripts themselves, and the helpers that they load."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from loops.checks.protected.command_files import Programs
from loops.definitions.rails import Rail
from loops.git.compare import Comparison
from loops.git.links import Links
from loops.git.objects import SUBMODULE, TreeEntry

MAX_SCRIPTS = 200
MAX_BYTES = 256 * 1024
PYTHON_IMPORT = re.compile(r"^[ \t]*+(?:from \.?([\w.]*+) )?import ([\w., ]++)", re.MULTILINE)
NODE_IMPORT = re.compile(r"""(?:from|import|require)[ (]*+["'](\./[^"'\n]++)""")
# Matches the ways in which a shell script names its own folder: `$(dirname "$0")` and `${0%/*}`.
OWN_FOLDER = re.compile(r"""\$\(dirname [^()\n]{1,40}\)|\$\{0%/\*\}""")


def changed(rails: Iterable[Rail], trees: Comparison) -> list[str]:
    """Returns the files of the rails' scripts, their helpers and symlinks to them, that the work has changed."""
    programs = Programs()
    for rail in rails:
        programs.read(rail.run)
    found, unread = programs.run | programs.settings, sorted(programs.run)
    for _ in range(MAX_SCRIPTS):
        if not unread:
            break
        named = unread.pop()
        real = trees.links.follow(named) or named
        entry = trees.before.get(real)
        if entry is None or entry.mode == SUBMODULE or entry.size > MAX_BYTES:
            continue
        text = trees.read(entry).decode(errors="replace")
        # A shell script finds helpers beside its symlink, and Python and Node beside the symlink's target. The root
        # folder is skipped, since there a script's neighbours are the whole project.
        for folder in {posixpath.dirname(named), posixpath.dirname(real)} - {""}:
            loaded = map(posixpath.normpath, _loaded(text, folder))
            helpers = {each for each in loaded if each.startswith(f"{folder}/")} - found
            found |= helpers
            unread += sorted(each for each in helpers if trees.links.follow(each) in trees.before)
    parts = {part for path in found for part in (*trees.links.on_the_way(path), trees.links.follow(path) or path)}
    return sorted(path for path in parts if trees.before.get(path) != trees.after.get(path))


def missing(rail: Rail, entries: Mapping[str, TreeEntry], links: Links) -> list[str]:
    """The files of the repository that the rail's command runs, and that the commit does not have.

    Only a single plain command is judged, since a longer script may make a file, or test for it first.
    """
    # Shell syntax or a short option means that the command is not plain.
    if re.search(r"[\n;&|$`*?~<>{(\[]|\s-", rail.run.strip().partition(" --")[0]):
        return []
    programs = Programs()
    programs.read(rail.run)
    absent = []
    for path in sorted(programs.run):
        real = links.follow(path)
        if real is None or path.startswith("/") or not re.search(r"[./]", path):
            continue
        is_in_submodule = any(str(folder) in entries for folder in PurePosixPath(real).parents)
        # Node and others also run a folder, or a file whose ending is left out.
        if not is_in_submodule and not any(re.match(rf"{re.escape(real)}($|/|\.\w+$)", each) for each in entries):
            absent.append(path)
    return absent


def _loaded(text: str, folder: str) -> Iterator[str]:
    """Yields the paths that a script in `folder` may load, reading it as shell, as Python and as JavaScript."""
    programs = Programs()
    programs.read(OWN_FOLDER.sub(lambda _: folder, re.sub(r"(?m)^\s*+#.*", "", text)))
    yield from programs.run
    for package, names in PYTHON_IMPORT.findall(text):
        for name in [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]:
            yield from (f"{folder}/{name.replace('.', '/')}{end}" for end in (".py", "/__init__.py"))
    for name in NODE_IMPORT.findall(text):
        yield from (f"{folder}/{name}{end}" for end in ("", ".js", ".ts", "/index.js"))
