"""Looks at the files under `openspec/`, which an agent wrote. It follows no link, and bounds what it reads."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from loops.procedures.interface import CouldNotRun, Place
from loops.text import listed

ROOT = "openspec"
SPECS, SCHEMAS, CHANGES, ARCHIVE = (f"{ROOT}/{each}" for each in ("specs", "schemas", "changes", "changes/archive"))
CONFIGS = (f"{ROOT}/config.yaml", f"{ROOT}/config.yml")
DEFAULT_SCHEMA = "spec-driven"
MAX_ENTRIES = 20_000
MAX_FILES = 100
MAX_BYTES = 256 * 1024

# Comments, headings, <placeholders>, **labels** and checkboxes: all that OpenSpec's own templates consist of.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SCAFFOLD = re.compile(r"^[ \t]*#.*|<[^<>\n]*>|\*\*[^*\n]*\*\*|\[[xX]\]", re.MULTILINE)


def substance(text: str) -> set[str]:
    """The lines that say something."""
    lines = _SCAFFOLD.sub("", _COMMENT.sub("", text)).splitlines()
    return {" ".join(words) for line in lines if (words := re.findall(r"[^\W\d_]+", line))}


class Files:
    """One change, and the parts of the folder that the program reads or writes for it."""

    def __init__(self, place: Place, name: str) -> None:
        self.place, self.name = place, name
        self.change = f"{CHANGES}/{name}"
        self.metadata = f"{self.change}/.openspec.yaml"
        self.sizes: dict[str, int] = {}
        # Links, FIFOs and the like, and files where a folder belongs or the reverse.
        self.odd: list[str] = []
        self.is_crowded = False
        # Where this change lies, if it has been archived.
        self.archived: list[str] = []
        if self._is_folder(ROOT):
            self._survey()

    def _survey(self) -> None:
        trees = [SPECS, SCHEMAS]
        if self._is_folder(CHANGES):
            if self._is_folder(ARCHIVE):
                dated = re.compile(rf"{ARCHIVE}/(\d{{4}}-\d\d-\d\d-)?{re.escape(self.name)}")
                self.archived = [
                    path
                    for path in self._children(ARCHIVE)
                    if dated.fullmatch(path) and self.place.before(f"{path}/.openspec.yaml") is None
                ]
            trees += [self.change, *self.archived]
        entries = self._walk([*CONFIGS, *filter(self._is_folder, trees)])
        for path, found in islice(entries, MAX_ENTRIES):
            if stat.S_ISREG(found.st_mode):
                self.sizes[path] = found.st_size
            elif not stat.S_ISDIR(found.st_mode) or path in (*CONFIGS, self.metadata):
                self.odd.append(path)
        self.is_crowded = next(entries, None) is not None

    def _is_folder(self, path: str) -> bool:
        if not os.path.lexists(self.place.folder / path):
            return False
        if not (is_folder := stat.S_ISDIR((self.place.folder / path).lstat().st_mode)):
            self.odd.append(path)
        return is_folder

    def _children(self, path: str) -> list[str]:
        with os.scandir(self.place.folder / path) as entries:
            return sorted(f"{path}/{entry.name}" for entry in islice(entries, MAX_ENTRIES))

    def _walk(self, paths: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        while paths:
            path = paths.pop()
            try:
                found = (self.place.folder / path).lstat()
                paths += self._children(path) if stat.S_ISDIR(found.st_mode) else []
            except FileNotFoundError:
                continue
            except OSError:
                self.odd.append(path)
                continue
            yield path, found

    def under(self, folder: str) -> list[str]:
        return sorted(path for path in self.sizes if path.startswith(f"{folder}/"))

    def read(self, path: str) -> str:
        """Empty unless the survey met it as a plain file, which it reached through plain folders."""
        if path in self.sizes:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with suppress(OSError), os.fdopen(os.open(self.place.folder / path, flags), "rb") as file:
                return file.read(MAX_BYTES).decode("utf-8-sig", errors="replace")
        return ""

    def capabilities(self, change: str) -> list[str]:
        """Those that the change has a delta for."""
        deltas = [Path(path) for path in self.under(f"{change}/specs") if path.endswith("/spec.md")]
        return [str(delta.parent.relative_to(f"{change}/specs")) for delta in deltas]

    def settings(self) -> dict[str, Any]:
        """The repository's own, from before the work. The program too ignores a file that it cannot parse."""
        text = next((text for path in CONFIGS if (text := self.place.before(path)) is not None), b"")
        with suppress(YAMLError):
            if isinstance(found := YAML(typ="base", pure=True).load(text), dict):
                return found
        return {}

    def schema(self) -> str:
        found = self.settings().get("schema")
        return found if found and isinstance(found, str) else DEFAULT_SCHEMA

    def hollow(self, paths: Sequence[str]) -> list[str]:
        """Those that say nothing beyond the schema's templates."""
        templates = self.under(f"{SCHEMAS}/{self.schema()}/templates")[:MAX_FILES]
        given = {line for path in templates for line in substance(self.read(path))}
        return [path for path in paths if substance(self.read(path)) <= given]

    def unsafe(self, changed: Sequence[str] = ()) -> list[str]:
        """Why the program must not be given these files."""
        if old := [path for path in self.odd if path not in changed and self.place.before(path) is not None]:
            raise CouldNotRun(f"OpenSpec needs plain files and folders. Replace {listed(old)} in the repository.")
        own = self.under(self.change)
        problems = [
            f"{path} is a link, a special file or of the wrong kind. Remove it, or make it a plain file or folder."
            for path in sorted(self.odd)
        ]
        problems += [f"{path} is over {MAX_BYTES:,} bytes. Shorten it." for path in own if self.sizes[path] > MAX_BYTES]
        if self.is_crowded or len(own) > MAX_FILES:
            problems.append(f"There are too many files: {MAX_FILES} fit in a change, and {MAX_ENTRIES:,} in {ROOT}/.")
        return problems

    def bent_rules(self, changed: Sequence[str]) -> list[str]:
        """What would make the program judge by the agent's rules, or find no change to judge."""
        edited = [path for path in changed if path in CONFIGS or f"{path}/".startswith(f"{SCHEMAS}/")]
        edited = sorted(path for path in edited if not self._is_first_config(path))
        problems = [
            f"The change was archived too early. Move {path} back to {self.change}, and restore {SPECS}/."
            for path in self.archived
        ]
        if edited:
            problems.append(f"OpenSpec's settings and schemas are not yours to change. Restore {listed(edited)}.")
        return problems

    def _is_first_config(self, path: str) -> bool:
        """As the program writes it for a repository that had none."""
        lines = [text for line in self.read(path).splitlines() if (text := line.partition("#")[0].strip())]
        return lines == [f"schema: {DEFAULT_SCHEMA}"] and all(self.place.before(each) is None for each in CONFIGS)

    def strays(self, changed: Sequence[str]) -> list[str]:
        """Work in the folder that belongs to no stage of this change."""
        known = (f"{self.change}/", f"{SCHEMAS}/", *(f"{path}/" for path in (*CONFIGS, *self.archived)))
        paths = sorted(path for path in changed if path.startswith(f"{ROOT}/") and not f"{path}/".startswith(known))
        specs = [path for path in paths if path.startswith(f"{SPECS}/")]
        others = [path for path in paths if not path.startswith(f"{SPECS}/")]
        problems = []
        if specs:
            problems.append(f"Only archiving may edit {SPECS}/. Use a delta, and undo your edits to {listed(specs)}.")
        if others:
            problems.append(f"In {ROOT}/, only {self.change}/ is yours. Undo your edits to {listed(others)}.")
        return problems
