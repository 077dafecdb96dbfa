"""Lists and reads the files under `openspec/`. An agent wrote them, so no link is followed and reads are bounded.

In OpenSpec, a *change* is the folder that plans one piece of work, a *capability* is a part of the product that has a
spec, and a *delta* is a change's edit to one spec. A *schema* says which planning files a change needs. Archiving a
change applies its deltas to the specs. "The CLI" is the `openspec` program.
"""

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

from loops.procedures.interface import AgentCheckout, CouldNotRun
from loops.text import listed

ROOT = "openspec"
SPECS = f"{ROOT}/specs"
SCHEMAS = f"{ROOT}/schemas"
CHANGES = f"{ROOT}/changes"
ARCHIVE = f"{CHANGES}/archive"
CONFIGS = (f"{ROOT}/config.yaml", f"{ROOT}/config.yml")
DEFAULT_SCHEMA = "spec-driven"
# The most entries that are surveyed in `openspec/`, the most files in a change, and the most bytes in one file.
MAX_ENTRIES = 20_000
MAX_FILES = 100
MAX_BYTES = 256 * 1024

# Comments, headings, <placeholders>, **labels** and checkboxes: all that OpenSpec's own templates consist of.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SCAFFOLD = re.compile(r"^[ \t]*#.*|<[^<>\n]*>|\*\*[^*\n]*\*\*|\[[xX]\]", re.MULTILINE)


def content_lines(text: str) -> set[str]:
    """Returns the lines that say something, each reduced to its words. Template markup does not count as words."""
    lines = _SCAFFOLD.sub("", _COMMENT.sub("", text)).splitlines()
    return {" ".join(words) for line in lines if (words := re.findall(r"[^\W\d_]+", line))}


class ChangeFiles:
    """A listing of one change's files, and of the other files in `openspec/` that the CLI uses for that change."""

    def __init__(self, checkout: AgentCheckout, name: str) -> None:
        self.checkout, self.name = checkout, name
        self.change = f"{CHANGES}/{name}"
        self.metadata = f"{self.change}/.openspec.yaml"
        # The size in bytes of each regular file that was found, by its path in the checkout.
        self.sizes: dict[str, int] = {}
        # The paths that are links, FIFOs and the like, or files where a folder belongs, or the reverse.
        self.irregular: list[str] = []
        # True if there are more than MAX_ENTRIES entries, so the survey is incomplete.
        self.has_too_many_entries = False
        # This change's folders in the archive, if it has been archived.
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
                    if dated.fullmatch(path) and self.checkout.before(f"{path}/.openspec.yaml") is None
                ]
            trees += [self.change, *self.archived]
        entries = self._walk([*CONFIGS, *filter(self._is_folder, trees)])
        for path, found in islice(entries, MAX_ENTRIES):
            if stat.S_ISREG(found.st_mode):
                self.sizes[path] = found.st_size
            elif not stat.S_ISDIR(found.st_mode) or path in (*CONFIGS, self.metadata):
                self.irregular.append(path)
        self.has_too_many_entries = next(entries, None) is not None

    def _is_folder(self, path: str) -> bool:
        """Whether the path is a real folder. Anything else that exists there is added to `irregular`."""
        if not os.path.lexists(self.checkout.folder / path):
            return False
        is_folder = stat.S_ISDIR((self.checkout.folder / path).lstat().st_mode)
        if not is_folder:
            self.irregular.append(path)
        return is_folder

    def _children(self, path: str) -> list[str]:
        with os.scandir(self.checkout.folder / path) as entries:
            return sorted(f"{path}/{entry.name}" for entry in islice(entries, MAX_ENTRIES))

    def _walk(self, paths: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        while paths:
            path = paths.pop()
            try:
                found = (self.checkout.folder / path).lstat()
                if stat.S_ISDIR(found.st_mode):
                    paths += self._children(path)
            except FileNotFoundError:
                continue
            except OSError:
                self.irregular.append(path)
                continue
            yield path, found

    def under(self, folder: str) -> list[str]:
        """Returns the sorted paths of the surveyed files below the folder."""
        return sorted(path for path in self.sizes if path.startswith(f"{folder}/"))

    def read(self, path: str) -> str:
        """Returns up to MAX_BYTES of a file as text, or "" unless the survey found a plain file in plain folders."""
        if path in self.sizes:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with suppress(OSError), os.fdopen(os.open(self.checkout.folder / path, flags), "rb") as file:
                return file.read(MAX_BYTES).decode("utf-8-sig", errors="replace")
        return ""

    def capabilities(self, change: str) -> list[str]:
        """Returns the capabilities for which the change in that folder has a delta spec."""
        deltas = [Path(path) for path in self.under(f"{change}/specs") if path.endswith("/spec.md")]
        return [str(delta.parent.relative_to(f"{change}/specs")) for delta in deltas]

    def settings(self) -> dict[str, Any]:
        """Returns the repository's OpenSpec settings from before the work.

        Like the CLI, it ignores a file that cannot be parsed.
        """
        text = next((text for path in CONFIGS if (text := self.checkout.before(path)) is not None), b"")
        with suppress(YAMLError):
            if isinstance(found := YAML(typ="base", pure=True).load(text), dict):
                return found
        return {}

    def schema(self) -> str:
        """Returns the name of the schema that the repository had chosen before the work."""
        found = self.settings().get("schema")
        return found if found and isinstance(found, str) else DEFAULT_SCHEMA

    def empty_among(self, paths: Sequence[str]) -> list[str]:
        """Returns those of the files that have no content beyond the schema's templates."""
        templates = self.under(f"{SCHEMAS}/{self.schema()}/templates")[:MAX_FILES]
        given = {line for path in templates for line in content_lines(self.read(path))}
        return [path for path in paths if content_lines(self.read(path)) <= given]

    def safety_problems(self, changed: Sequence[str] = ()) -> list[str]:
        """Returns the reasons why the CLI must not be given these files.

        Raises CouldNotRun if a link or special file was there before the work, since the agent is not to blame for it.
        """
        if old := [path for path in self.irregular if path not in changed and self.checkout.before(path) is not None]:
            raise CouldNotRun(f"OpenSpec needs plain files and folders. Replace {listed(old)} in the repository.")
        own = self.under(self.change)
        problems = [
            f"{path} is a link, a special file or of the wrong kind. Remove it, or make it a plain file or folder."
            for path in sorted(self.irregular)
        ]
        problems += [f"{path} is over {MAX_BYTES:,} bytes. Shorten it." for path in own if self.sizes[path] > MAX_BYTES]
        if self.has_too_many_entries or len(own) > MAX_FILES:
            problems.append(f"There are too many files: {MAX_FILES} fit in a change, and {MAX_ENTRIES:,} in {ROOT}/.")
        return problems

    def tampering_problems(self, changed: Sequence[str]) -> list[str]:
        """Returns a problem if the agent edited OpenSpec's settings or schemas, or archived the change itself.

        The CLI would then judge by the agent's rules, or find no change to judge.
        """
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
        """Whether the file is the default configuration that the CLI writes for a repository that had none."""
        lines = [text for line in self.read(path).splitlines() if (text := line.partition("#")[0].strip())]
        return lines == [f"schema: {DEFAULT_SCHEMA}"] and all(self.checkout.before(each) is None for each in CONFIGS)

    def out_of_scope_edits(self, changed: Sequence[str]) -> list[str]:
        """Returns the problems with edits in `openspec/` that are outside this change's folder."""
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
