"""Which files make up the script rails: those that their commands run, and the helpers that these load beside them."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from loops.definitions.rails import Rail
from loops.git.comparisons import Comparison
from loops.protection.programs import Programs

MAX_SCRIPTS, MAX_BYTES = 200, 256 * 1024
PYTHON_IMPORT = re.compile(r"^[ \t]*+(?:from \.?([\w.]*+) )?import ([\w., ]++)", re.MULTILINE)
NODE_IMPORT = re.compile(r"""(?:from|import|require)[ (]*+["'](\./[^"'\n]++)""")
OWN_FOLDER = re.compile(r"""\$\(dirname [^()\n]{1,40}\)|\$\{0%/\*\}""")


def changed(rails: Iterable[Rail], trees: Comparison) -> list[str]:
    programs = Programs()
    for rail in rails:
        programs.read(rail.run)
    found, unread = programs.run | programs.settings, sorted(programs.run)
    for _ in range(MAX_SCRIPTS):
        if not unread:
            break
        # At the top, a script's neighbours are the whole project.
        folder, entry = posixpath.dirname(path := unread.pop()), trees.before.get(path)
        if folder and entry and entry.size <= MAX_BYTES:
            loaded = map(posixpath.normpath, _loaded(trees.read(entry).decode(errors="replace"), folder))
            helpers = {each for each in loaded if each.startswith(f"{folder}/")} - found
            found |= helpers
            unread += sorted(helpers & trees.before.keys())
    return sorted(path for path in found if trees.before.get(path) != trees.after.get(path))


def _loaded(text: str, folder: str) -> Iterator[str]:
    """Paths that it may load, whether it is shell, Python or JavaScript."""
    programs = Programs()
    programs.read(OWN_FOLDER.sub(lambda _: folder, re.sub(r"(?m)^\s*+#.*", "", text)))
    yield from programs.run
    for package, names in PYTHON_IMPORT.findall(text):
        for name in [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]:
            yield from (f"{folder}/{name.replace('.', '/')}{end}" for end in (".py", "/__init__.py"))
    for name in NODE_IMPORT.findall(text):
        yield from (f"{folder}/{name}{end}" for end in ("", ".js", ".ts", "/index.js"))
