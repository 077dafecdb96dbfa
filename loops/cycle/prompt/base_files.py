"""Reads a loop's guides and skills from the base commit, so that an agent's edits to them have no effect."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from harnesses.models import Harness
from loops.definitions.schema import Definition
from loops.errors import Refused
from loops.git.links import Links
from loops.git.mirror.mirror import Mirror
from loops.git.objects import EXECUTABLE, FILE, SYMLINK, TreeEntry
from loops.git.read_files import read_files
from loops.git.remove_tree import remove_tree
from loops.installation import secrets
from loops.models import Guides, Loop
from loops.text import first_line, listed, readable

# Characters of all guides in one prompt. One character more of each guide is read, so that a cut is noticed.
MAX_GUIDES = 48_000
MAX_SKILL_FILES, MAX_SKILL_BYTES = 1000, 20 * 1024 * 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    # Each file's content, and whether it is executable.
    files: dict[str, tuple[bytes, bool]]


def why_unsupported(definition: Definition, harness: Harness) -> str:
    """Why the harness cannot take what the loop gives its agent, or "" if it can."""
    capabilities = harness.capabilities
    needs_files: dict[str, object] = {
        "`skills`": definition.skills,
        "`memory`": definition.memory,
        "`spawn`": definition.spawn,
    }
    needs_files["`output: report`"] = definition.output == "report"
    lacking = [key for key, is_used in needs_files.items() if is_used and not capabilities.local_files]
    if definition.mcp_servers and not capabilities.mcp_servers:
        lacking.append("`mcp_servers`")
    how = "Choose another harness, or take that out."
    return f"The harness {harness.name} cannot take {listed(lacking)}. {how}" if lacking else ""


def read_guides(loop: Loop, definition: Definition, mirror: Mirror, base: str) -> dict[str, str]:
    """Returns the text of each guide at the base by its path, and stores the texts for the loop's pages."""
    if not definition.guides:
        return {}
    mirror.ensure(base)
    texts, redact = {}, secrets.redactor()
    for path, content in zip(definition.guides, read_files(mirror.store, base, definition.guides), strict=True):
        if content is None:
            _require_inside(mirror, base, "guide", path)
            raise Refused(f"The guide {path} is not a file at the base {base[:10]}. Commit it, or correct `guides`.")
        if b"\0" in content:
            raise Refused(f"The guide {path} is not UTF-8 text. Save it as UTF-8.")
        texts[path] = redact(readable(content[: 8 * MAX_GUIDES])).strip()[: MAX_GUIDES + 1]
    if last_guides(loop) != texts:
        Guides.objects.update_or_create(loop=loop, defaults={"texts": texts})
    return texts


def last_guides(loop: Loop) -> dict[str, str]:
    return Guides.objects.filter(loop=loop).values_list("texts", flat=True).first() or {}


def read_skills(definition: Definition, mirror: Mirror, base: str) -> list[Skill]:
    return [_skill(mirror, base, folder) for folder in definition.skills]


def lay_out(skills: list[Skill], folder: Path) -> None:
    """Replaces the folder's content with the skills' files, in one subfolder for each skill."""
    remove_tree(folder)
    for skill in skills:
        for path, (content, is_executable) in skill.files.items():
            file = folder / skill.name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o755 if is_executable else 0o644)


def _skill(mirror: Mirror, base: str, folder: str) -> Skill:
    links, at_base = mirror.links(base), mirror.store.at_base(base)
    entries = dict(islice(_files_below(folder, at_base, links), MAX_SKILL_FILES + 1))
    if len(entries) > MAX_SKILL_FILES or sum(entry.size for entry in entries.values()) > MAX_SKILL_BYTES:
        raise Refused(f"The skill {folder} has more than {MAX_SKILL_FILES:,} files or {MAX_SKILL_BYTES >> 20} MiB.")
    contents = zip(entries, mirror.store.blobs(entry.id for entry in entries.values()), strict=True)
    files = {path: (content, entries[path].mode == EXECUTABLE) for path, content in contents}
    if "SKILL.md" not in files:
        _require_inside(mirror, base, "skill", f"{folder}/SKILL.md")
        raise Refused(f"The skill {folder} has no SKILL.md at the base {base[:10]}. Commit it, or correct `skills`.")
    # Agent programs ignore a skill whose file starts with a byte order mark, so the file is written without one.
    text = readable(files["SKILL.md"][0]).lstrip()
    files["SKILL.md"] = text.encode(), False
    return Skill(posixpath.basename(folder), _description(folder, text), files)


def _files_below(
    folder: str, entries: Mapping[str, TreeEntry], links: Links, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, TreeEntry]]:
    """Each file in the folder by its path from there, following links to files and folders within the repository."""
    real = links.follow(folder)
    if real is None or real in above:
        return
    prefix = f"{real}/" if real else ""
    for path, entry in entries.items():
        # A crafted git tree can hold names such as `..`, which would lead out of the folder.
        if not path.startswith(prefix) or not {"", ".", ".."}.isdisjoint(path.split("/")):
            continue
        name, target = path.removeprefix(prefix), entries.get(links.follow(path) or "")
        if target and target.mode in (FILE, EXECUTABLE):
            yield name, target
        elif entry.mode == SYMLINK:
            yield from ((f"{name}/{inner}", file) for inner, file in _files_below(path, entries, links, (*above, real)))


def _require_inside(mirror: Mirror, base: str, kind: str, path: str) -> None:
    links = mirror.links(base)
    if links.follow(path) is None:
        raise Refused(
            f"The {kind} {path} is behind the link {links.on_the_way(path)[-1]}, which leads to no place inside the "
            f"repository. Commit the file itself, or correct `{kind}s`."
        )


def _description(folder: str, text: str) -> str:
    front = re.match(r"(?s)---\s*\n(.{0,20000}?)\n---", text)
    try:
        keys = YAML(typ="base").load(front[1]) if front else None
    except (YAMLError, RecursionError) as error:
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise Refused(
            f"The front matter of {folder}/SKILL.md is not YAML: {cause}. Try quotes around each value."
        ) from None
    if not (isinstance(keys, dict) and isinstance(description := keys.get("description"), str) and description):
        raise Refused(f"{folder}/SKILL.md needs YAML front matter with a `description`, by which agents choose it.")
    return first_line(" ".join(description.split()), 300)
